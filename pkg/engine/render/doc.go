// Package render turns templates into Kubernetes objects. It owns fast
// templates (Names), Go templates (Template) and the reading of YAML and JSON
// streams (Documents). It is pure: text and data in, a result out.
//
// Templates handle secrets and run inside the server, so no error quotes data
// or rendered text, and every render is bounded in time and memory.
package render
