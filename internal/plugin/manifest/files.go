// Package manifest reads Kubernetes objects from files as people keep them.
// Its errors name the file, the document and the field, and quote no value of a Secret.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// maxInput bounds the bytes of all files together.
const maxInput = 32 << 20

const stdinPath = "-"

var extensions = []string{"json", "yaml", "yml"}

// Files is the value of -f and -R.
type Files struct {
	paths     []string
	recursive bool
}

// AddFlags adds -f and -R to a command.
func (f *Files) AddFlags(command *cobra.Command) {
	command.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, "A YAML or JSON `file`, a folder of them, or - for standard input; may be repeated")
	command.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "Read the subfolders of a folder too")
	cobra.CheckErr(command.MarkFlagFilename("filename", extensions...))
}

// Given reports whether any path was named.
func (f *Files) Given() bool { return len(f.paths) > 0 }

// Add names more paths, such as those that a shell pattern put after -f.
func (f *Files) Add(paths ...string) { f.paths = append(f.paths, paths...) }

// Read returns the files' objects in order, with Lists flattened. A file that
// is named twice is read once. Finding no object at all is an error.
func (f *Files) Read(stdin io.Reader) ([]Document, error) {
	if !f.Given() {
		return nil, errors.New("name a file or a folder with -f")
	}
	paths, err := f.expand()
	if err != nil {
		return nil, err
	}
	var documents []Document
	var faults []error
	room := maxInput
	for _, path := range paths {
		data, err := load(path, stdin, room)
		if err != nil {
			return nil, fileError(path, err)
		}
		room -= len(data)
		found, err := parse(displayName(path), data)
		documents, faults = append(documents, found...), append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, fileError(strings.Join(f.paths, ", "), errors.New("no objects found"))
	}
	return documents, nil
}

func (f *Files) expand() ([]string, error) {
	var paths []string
	seen := map[string]bool{}
	for _, given := range f.paths {
		found, err := f.filesAt(given)
		if err != nil {
			return nil, fileError(given, err)
		}
		for _, path := range found {
			if clean := filepath.Clean(path); !seen[clean] {
				seen[clean], paths = true, append(paths, path)
			}
		}
	}
	return paths, nil
}

func (f *Files) filesAt(path string) ([]string, error) {
	if path == stdinPath {
		return []string{path}, nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil && strings.Contains(path, "://"):
		return nil, errors.New("URLs are not read: download the file, or pipe it to -f -")
	case err != nil:
		return nil, err
	case !info.IsDir():
		return []string{path}, nil
	}
	paths, err := f.filesIn(path)
	if err == nil && len(paths) == 0 {
		err = errors.New("the folder has no .yaml, .yml or .json file (-R reads subfolders too)")
	}
	return paths, err
}

// filesIn leaves out hidden names: those belong to version control, editors and macOS.
func (f *Files) filesIn(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir() && f.recursive:
			below, err := f.filesIn(path)
			if err != nil {
				return nil, err
			}
			paths = append(paths, below...)
		case !entry.IsDir() && slices.Contains(extensions, strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))):
			paths = append(paths, path)
		}
	}
	return paths, nil
}

func load(path string, source io.Reader, room int) ([]byte, error) {
	if path != stdinPath {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, int64(room)+1))
	if len(data) > room {
		return nil, fmt.Errorf("the input is larger than %d MiB, the limit for all files together", maxInput>>20)
	}
	return data, err
}

func displayName(path string) string {
	if path == stdinPath {
		return "standard input"
	}
	return path
}

func fileError(path string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		path, err = failed.Path, failed.Err
	}
	return fmt.Errorf("%s: %w", displayName(path), err)
}
