package permits

import (
	"io"
	"os"
)

// keyChunk is the most that is read at once.
const keyChunk = 256

// terminalFile is as much of a file as the form library needs to set the terminal's mode.
type terminalFile interface {
	io.ReadWriteCloser
	Fd() uintptr
}

// keyboard is a terminal's only reader. The form library can leave a read
// pending when a question ends, which would swallow keys meant for the next.
type keyboard struct {
	terminalFile
	keys chan []byte
	// done ends the reads of one question.
	done <-chan struct{}
}

func newKeyboard(file *os.File) keyboard {
	k := keyboard{terminalFile: file, keys: make(chan []byte)}
	go func() {
		defer close(k.keys)
		for {
			chunk := make([]byte, keyChunk)
			n, err := file.Read(chunk)
			if err != nil {
				return
			}
			k.keys <- chunk[:n]
		}
	}()
	return k
}

func (k keyboard) Read(p []byte) (int, error) {
	if len(p) < keyChunk {
		return 0, io.ErrShortBuffer
	}
	select {
	case chunk, open := <-k.keys:
		if open {
			return copy(p, chunk), nil
		}
	case <-k.done:
	}
	return 0, io.EOF
}
