package test

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"testing"

	"github.com/tenure-k8s/tenure/internal/testing/manual"
)

const index = "docs/README.md"

var checkout = os.DirFS("..")

func TestLinksResolve(t *testing.T) {
	pages := readManual(t)
	for name, page := range pages {
		for _, link := range localLinks(t, name, page) {
			if _, err := fs.Stat(checkout, link.Path); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, link.Path)
			} else if link.Fragment != "" && !slices.Contains(pages[link.Path].Anchors, link.Fragment) {
				t.Errorf("%s links to %s, which is no heading", name, link)
			}
		}
	}
}

func TestIndexListsEveryPage(t *testing.T) {
	pages := readManual(t)
	listed := map[string]bool{"README.md": true, index: true}
	for _, link := range localLinks(t, index, pages[index]) {
		listed[link.Path] = true
	}
	for name := range pages {
		if !listed[name] {
			t.Errorf("%s does not list %s", index, name)
		}
	}
}

// readManual returns the README and every page under docs, by path from the top of the checkout.
func readManual(t *testing.T) map[string]manual.Page {
	t.Helper()
	pages := map[string]manual.Page{}
	for _, top := range []string{"README.md", "docs"} {
		err := fs.WalkDir(checkout, top, func(name string, _ fs.DirEntry, err error) error {
			if err == nil && path.Ext(name) == ".md" {
				pages[name], err = manual.Read(path.Join("..", name))
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return pages
}

// localLinks returns a page's relative links, with paths from the top of the checkout.
func localLinks(t *testing.T, name string, page manual.Page) (links []*url.URL) {
	t.Helper()
	for _, text := range page.Links {
		link, err := url.Parse(text)
		switch {
		case err != nil:
			t.Errorf("%s: %v", name, err)
		case link.IsAbs():
		case link.Path == "":
			links = append(links, &url.URL{Path: name, Fragment: link.Fragment})
		default:
			links = append(links, &url.URL{Path: path.Join(path.Dir(name), link.Path), Fragment: link.Fragment})
		}
	}
	return links
}
