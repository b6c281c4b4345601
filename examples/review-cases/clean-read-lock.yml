# Model-made and model-labelled.
title: Let readers of the registry run together
before:
  registry/registry.go: |
    package registry

    import "sync"

    type Registry struct {
    	mu    sync.Mutex
    	hosts map[string]string
    }

    func (r *Registry) Set(name, host string) {
    	r.mu.Lock()
    	defer r.mu.Unlock()
    	if r.hosts == nil {
    		r.hosts = map[string]string{}
    	}
    	r.hosts[name] = host
    }

    func (r *Registry) Get(name string) (string, bool) {
    	r.mu.Lock()
    	defer r.mu.Unlock()
    	host, ok := r.hosts[name]
    	return host, ok
    }
after:
  registry/registry.go: |
    package registry

    import "sync"

    type Registry struct {
    	mu    sync.RWMutex
    	hosts map[string]string
    }

    func (r *Registry) Set(name, host string) {
    	r.mu.Lock()
    	defer r.mu.Unlock()
    	if r.hosts == nil {
    		r.hosts = map[string]string{}
    	}
    	r.hosts[name] = host
    }

    func (r *Registry) Get(name string) (string, bool) {
    	r.mu.RLock()
    	defer r.mu.RUnlock()
    	host, ok := r.hosts[name]
    	return host, ok
    }
defects: []
