package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"k8s.io/apimachinery/pkg/types"
)

const notesPrefix = "/notes/v1/"

// note is a value that a parent keeps beside its entries, as a rollout keeps its progress.
// Notes and entries are stored in the order in which they were changed.
type note struct {
	Parent Parent          `json:"parent"`
	Name   string          `json:"name"`
	Value  json.RawMessage `json:"value"`
}

func notesOf(parent types.UID) string { return notesPrefix + url.PathEscape(string(parent)) + "/" }

// Notes holds a parent's notes by name, as JSON.
type Notes map[string]json.RawMessage

type notebook struct {
	parent Parent
	notes  Notes
}

// Notes returns a parent's notes.
func (l *Ledger) Notes(parent types.UID) Notes {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return maps.Clone(l.notebooks[parent].notes)
}

// PutNote records a note, or deletes it if value is nil. It is durable after the next Flush.
func (l *Ledger) PutNote(parent Parent, name string, value json.RawMessage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := &note{Parent: parent, Name: name, Value: value}
	if string(l.notebooks[parent.UID].notes[name]) != string(value) {
		l.indexNote(n)
		l.writer.enqueueNote(notesOf(parent.UID)+url.PathEscape(name), n)
	}
}

// DeleteNotes deletes all notes of a parent.
func (l *Ledger) DeleteNotes(parent types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	book, exists := l.notebooks[parent]
	for name := range book.notes {
		l.indexNote(&note{Parent: book.parent, Name: name})
	}
	if exists {
		l.writer.enqueueDeletion(notesOf(parent))
	}
}

// NotedParents returns the parents that have notes.
func (l *Ledger) NotedParents() (parents []Parent) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, book := range l.notebooks {
		parents = append(parents, book.parent)
	}
	return parents
}

// NoteBytes returns the size of the notes whose parent is in one of the namespaces.
func (l *Ledger) NoteBytes(namespaces ...string) (size int64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, namespace := range namespaces {
		size += l.noteBytes[namespace]
	}
	return size
}

func (l *Ledger) indexNote(n *note) {
	book, exists := l.notebooks[n.Parent.UID]
	if !exists {
		book = notebook{parent: n.Parent, notes: Notes{}}
		l.notebooks[n.Parent.UID] = book
	}
	namespace := n.Parent.Namespace
	if l.noteBytes[namespace] += int64(len(n.Value) - len(book.notes[n.Name])); l.noteBytes[namespace] == 0 {
		delete(l.noteBytes, namespace)
	}
	if book.notes[n.Name] = n.Value; n.Value == nil {
		delete(book.notes, n.Name)
	}
	if len(book.notes) == 0 {
		delete(l.notebooks, n.Parent.UID)
	}
}

// Notes reads a parent's notes from etcd, for replicas that do not lead.
func (s Store) Notes(ctx context.Context, parent types.UID) (Notes, error) {
	notes := Notes{}
	return notes, s.scanNotes(ctx, notesOf(parent), func(n *note) { notes[n.Name] = n.Value })
}

func (s Store) scanNotes(ctx context.Context, prefix string, visit func(*note)) error {
	return s.scanKeys(ctx, prefix, notePageSize, 0, func(kv *mvccpb.KeyValue) error {
		n := &note{}
		if err := json.Unmarshal(kv.Value, n); err != nil {
			return fmt.Errorf("read note %s: %w", kv.Key, err)
		}
		visit(n)
		return nil
	})
}
