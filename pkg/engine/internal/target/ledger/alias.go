package ledger

import (
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Alias is a target and its API version, with the values of Secrets masked.
type Alias struct {
	Target  Target
	Version string
}

// Kind is the masked kind.
func (a Alias) Kind() schema.GroupVersionKind { return a.Target.GroupKind().WithVersion(a.Version) }

// SetAlias has the entry stored and shown under an alias. One that equals the real target masks nothing.
func (e *Entry) SetAlias(alias Alias) {
	e.Alias, e.Digest = unique.Handle[Alias]{}, ""
	if alias != (Alias{Target: e.Target, Version: e.Version}) {
		e.Alias, e.Digest = unique.Make(alias), digest(e.Parent.UID, e.Target)
	}
}

// Shown is the entry's target as status, events and logs may name it.
func (e *Entry) Shown() Alias {
	if e.Digest == "" {
		return Alias{Target: e.Target, Version: e.Version}
	}
	return e.Alias.Value()
}

// Hide replaces the real target with its alias in a message.
func (e *Entry) Hide(message string) string {
	if e.Digest == "" {
		return message
	}
	shown := e.Shown()
	alias := shown.Target
	for _, part := range [][2]string{
		{e.Target.Name, alias.Name}, {e.Target.Namespace, alias.Namespace},
		{e.Target.Group, alias.Group}, {e.Target.Kind, alias.Kind}, {e.Version, shown.Version},
	} {
		if actual, masked := part[0], part[1]; actual != masked && actual != "" {
			quoted := strconv.Quote(actual)
			message = strings.NewReplacer(actual, masked, quoted[1:len(quoted)-1], masked, url.PathEscape(actual), masked).Replace(message)
		}
	}
	return message
}

// Unresolved reports whether the entry was read from the store under an alias, and
// its real target has not been found since. Its Target then names no object.
func (e *Entry) Unresolved() bool { return e.Digest != "" && e.Target == e.placeholder() }

// placeholder tells apart the targets that share an alias. It has a slash in its name, so no request is ever sent for it.
func (e *Entry) placeholder() Target {
	target := e.Shown().Target
	target.Name += "/" + e.Digest
	return target
}

// storedID is the identity that the entry's key is made from.
func (e *Entry) storedID() ID {
	id := e.ID()
	if e.Digest != "" {
		id.Target = e.placeholder()
	}
	return id
}

// masked returns the entry as it is stored and shown.
func (e *Entry) masked() *Entry {
	if e.Digest == "" {
		return e
	}
	masked := *e
	masked.Target, masked.Version = e.Shown().Target, e.Shown().Version
	return &masked
}

// markUnresolved completes an entry that was just read from the store.
func (e *Entry) markUnresolved() {
	if e.Digest != "" {
		e.Alias = unique.Make(Alias{Target: e.Target, Version: e.Version})
		e.Target = e.placeholder()
	}
}

func digest(parent types.UID, target Target) string {
	sum := sha256.Sum256([]byte(string(parent) + "/" + target.Mark()))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// Unresolved returns the entries whose real target is not known yet.
func (l *Ledger) Unresolved() (entries []*Entry) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, byDigest := range l.unresolved {
		for _, alike := range byDigest {
			entries = append(entries, alike...)
		}
	}
	return entries
}

// Resolve gives a real target back to the unresolved entries that were made for it.
// Call it before OnTarget is asked about a target that did not come from the ledger.
// The version stands in for one that the alias may have masked. The store does not change.
func (l *Ledger) Resolve(target Target, version string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for parent, byDigest := range l.unresolved {
		for _, entry := range slices.Clone(byDigest[digest(parent, target)]) {
			resolved := *entry
			if resolved.Target = target; strings.Contains(resolved.Version, "*") {
				resolved.Version = version
			}
			l.unindex(entry.ID())
			if l.find(resolved.ID()) != nil {
				// A crash came between storing the entry under its alias and deleting its old key.
				l.writer.enqueue(map[ID]*Entry{l.unindex(resolved.ID()).storedID(): nil})
			}
			l.index(&resolved)
			if l.resolved != nil {
				l.resolved[entry.ID()] = resolved.ID()
			}
		}
	}
}

// HasUnresolved reports whether a parent has entries whose real target is not known yet.
func (l *Ledger) HasUnresolved(parent types.UID) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return len(l.unresolved[parent]) > 0
}

// unindexStored removes a mirror's entry by the ID that its key is made from.
func (l *Ledger) unindexStored(stored ID) {
	id, resolved := l.resolved[stored]
	if delete(l.resolved, stored); !resolved {
		id = stored
	}
	if entry := l.find(id); entry != nil && entry.storedID() == stored {
		l.unindex(id)
	}
}

func (l *Ledger) indexUnresolved(entry *Entry) {
	if !entry.Unresolved() {
		return
	}
	parent := entry.Parent.UID
	if l.unresolved[parent] == nil {
		l.unresolved[parent] = map[string][]*Entry{}
	}
	l.unresolved[parent][entry.Digest] = append(l.unresolved[parent][entry.Digest], entry)
}

func (l *Ledger) unindexUnresolved(entry *Entry) {
	if !entry.Unresolved() {
		return
	}
	byDigest := l.unresolved[entry.Parent.UID]
	byDigest[entry.Digest] = slices.DeleteFunc(byDigest[entry.Digest], func(e *Entry) bool { return e == entry })
	if len(byDigest[entry.Digest]) == 0 {
		delete(byDigest, entry.Digest)
	}
	if len(byDigest) == 0 {
		delete(l.unresolved, entry.Parent.UID)
	}
}
