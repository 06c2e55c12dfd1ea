package funcs

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"filippo.io/age"
)

// keyPair is an age key as templates see it.
type keyPair struct {
	Identity  string `json:"identity"  yaml:"identity"  toml:"identity"`
	Recipient string `json:"recipient" yaml:"recipient" toml:"recipient"`
}

func generateAgeKey() (keyPair, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return keyPair{}, err
	}
	return keyPair{Identity: identity.String(), Recipient: identity.Recipient().String()}, nil
}

func generateAgePQKey() (keyPair, error) {
	identity, err := age.GenerateHybridIdentity()
	if err != nil {
		return keyPair{}, err
	}
	return keyPair{Identity: identity.String(), Recipient: identity.Recipient().String()}, nil
}

// deterministicUUID must never change its results, because users store them.
// It has the look of a version 5 UUID, but hashes with SHA-256 and no namespace.
func deterministicUUID(parts ...string) string {
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	id := sha256.Sum256([]byte(strings.Join(parts, "\x1f")))
	id[6] = id[6]&0x0f | 0x50
	id[8] = id[8]&0x3f | 0x80
	return fmt.Sprintf("%X-%X-%X-%X-%X", id[0:4], id[4:6], id[6:8], id[8:10], id[10:16])
}
