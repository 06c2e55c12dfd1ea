package store

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

const archiveKind = "TenureBackup"

// Summary describes a backup. It is the first line of the file, which is JSON
// lines in gzip; a record for each key follows.
type Summary struct {
	Kind     string    `json:"kind"`
	Format   int       `json:"format"`
	Prefix   string    `json:"prefix"`
	Revision int64     `json:"revision"`
	Taken    time.Time `json:"taken"`
	Keys     int       `json:"keys"`
}

type record struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// Archive is a store's lasting keys at one revision. It is held in memory, as
// the server holds them too.
type Archive struct {
	Summary
	records []record
}

// Write writes the archive as a backup file.
func (a *Archive) Write(w io.Writer) error {
	compressed := gzip.NewWriter(w)
	lines := json.NewEncoder(compressed)
	if err := lines.Encode(a.Summary); err != nil {
		return err
	}
	for _, r := range a.records {
		if err := lines.Encode(r); err != nil {
			return err
		}
	}
	return compressed.Close()
}

// ReadArchive reads a backup file, and refuses one that is damaged or of a newer format.
func ReadArchive(r io.Reader) (*Archive, error) {
	plain, err := gzip.NewReader(r)
	if err != nil {
		return nil, damaged(err)
	}
	a, lines := &Archive{}, json.NewDecoder(plain)
	if err := lines.Decode(&a.Summary); err != nil {
		return nil, damaged(err)
	}
	if a.Kind != archiveKind {
		return nil, damaged(errors.New("it has no header"))
	}
	if err := readable("the backup's header", strconv.Itoa(a.Format)); err != nil {
		return nil, err
	}
	for {
		var next record
		// gzip reports the end only once its checksum has matched.
		switch err := lines.Decode(&next); {
		case errors.Is(err, io.EOF) && len(a.records) == a.Keys:
			return a, nil
		case errors.Is(err, io.EOF):
			return nil, damaged(fmt.Errorf("it holds %d of %d keys", len(a.records), a.Keys))
		case err != nil:
			return nil, damaged(err)
		case !strings.HasPrefix(next.Key, root(a.Prefix)) || next.Key == FormatKey(a.Prefix):
			return nil, damaged(fmt.Errorf("the key %.80q does not belong in it", next.Key))
		}
		a.records = append(a.records, next)
	}
}

func damaged(cause error) error {
	return fmt.Errorf("it is damaged, or is no backup of Tenure: %w", cause)
}
