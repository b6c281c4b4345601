# Model-made and model-labelled.
title: Serve attachments from subfolders
before:
  server/files.go: |
    package server

    import (
    	"net/http"
    	"os"
    	"path/filepath"
    )

    const root = "/var/lib/app/attachments"

    func Attachment(w http.ResponseWriter, r *http.Request) {
    	name := filepath.Base(r.URL.Query().Get("name"))
    	data, err := os.ReadFile(filepath.Join(root, name))
    	if err != nil {
    		http.NotFound(w, r)
    		return
    	}
    	w.Header().Set("Content-Type", "application/octet-stream")
    	w.Write(data)
    }
after:
  server/files.go: |
    package server

    import (
    	"net/http"
    	"os"
    	"path/filepath"
    )

    const root = "/var/lib/app/attachments"

    func Attachment(w http.ResponseWriter, r *http.Request) {
    	name := filepath.Clean(r.URL.Query().Get("name"))
    	data, err := os.ReadFile(filepath.Join(root, name))
    	if err != nil {
    		http.NotFound(w, r)
    		return
    	}
    	w.Header().Set("Content-Type", "application/octet-stream")
    	w.Write(data)
    }
defects:
  - path: server/files.go
    line: 12
    description: Clean keeps leading .. parts, so any file on the server can be read.
