package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
)

// ReplicaSet is several servers behind one address.
type ReplicaSet struct {
	Replicas []*Replica

	cluster  *Cluster
	balancer *balancer
	// local holds the flags that tie a server to this cluster.
	local []string
}

// Replica is one server of a ReplicaSet.
type Replica struct {
	set     *ReplicaSet
	process *process
	port    int
	args    []string
}

// StartReplicaSet takes the place of the cluster's own server. The flags must
// name an ExternalEtcd. After Close, StartTenure brings that server back.
func (c *Cluster) StartReplicaSet(ctx context.Context, replicas int, flags ...string) (*ReplicaSet, error) {
	return c.startReplicas(ctx, slices.Repeat([][]string{flags}, replicas))
}

// StartMembers is StartReplicaSet for three servers that share a new embedded store.
func (c *Cluster) StartMembers(ctx context.Context) (*ReplicaSet, error) {
	const count = 3
	var members []string
	for taken := c.ports.all(); len(members) < count; {
		port, err := FreePort(taken...)
		if err != nil {
			return nil, err
		}
		// A member listens on the next port too.
		if !slices.Contains(taken, port+1) && isFree(port+1) {
			members, taken = append(members, fmt.Sprintf("--member=%s=%s", replicaID(len(members)), address(port))), append(taken, port, port+1)
		}
	}
	var flags [][]string
	for i := range count {
		if err := os.RemoveAll(c.path(replicaID(i))); err != nil {
			return nil, err
		}
		flags = append(flags, append(slices.Clip(members), "--member-name="+replicaID(i)))
	}
	return c.startReplicas(ctx, flags)
}

func replicaID(i int) string { return fmt.Sprint("replica-", i) }

// startReplicas takes the flags of each replica.
func (c *Cluster) startReplicas(ctx context.Context, flags [][]string) (s *ReplicaSet, err error) {
	s = &ReplicaSet{cluster: c}
	if s.local, err = c.prepareTenure(ctx); err != nil {
		return nil, err
	}
	if s.balancer, err = newBalancer(c.ports.Tenure); err != nil {
		return nil, err
	}
	if err := s.add(ctx, flags); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close kills every replica.
func (s *ReplicaSet) Close() error {
	err := s.balancer.listener.Close()
	for _, replica := range s.Replicas {
		err = errors.Join(err, replica.Kill())
	}
	return err
}

// Add starts more replicas all at once, as a Deployment does, and waits until they serve.
func (s *ReplicaSet) Add(ctx context.Context, count int, flags ...string) error {
	return s.add(ctx, slices.Repeat([][]string{flags}, count))
}

func (s *ReplicaSet) add(ctx context.Context, flags [][]string) error {
	ports, err := s.cluster.freePorts(len(flags))
	if err != nil {
		return err
	}
	first := len(s.Replicas)
	for i, port := range ports {
		id := replicaID(first + i)
		replica := &Replica{
			set: s, port: port, process: s.cluster.newProcess(id, "--data-dir="+s.cluster.path(id)),
			args: slices.Concat(flags[i], s.local, []string{"--secure-port=" + strconv.Itoa(port)}),
		}
		s.Replicas = append(s.Replicas, replica)
		if err := replica.launch(); err != nil {
			return err
		}
	}
	for _, replica := range s.Replicas[first:] {
		if err := replica.admit(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Start brings back a replica that was killed, and waits until it serves.
func (r *Replica) Start(ctx context.Context) error {
	if err := r.launch(); err != nil {
		return err
	}
	return r.admit(ctx)
}

// Stop ends the replica as a pod ends: it gets SIGTERM and no new connections, and keeps those that it has.
func (r *Replica) Stop() error {
	defer r.set.balancer.drain(r.port)()
	return r.process.end(syscall.SIGTERM)
}

// Kill ends the replica with SIGKILL.
func (r *Replica) Kill() error {
	defer r.set.balancer.remove(r.port)
	return r.process.kill()
}

// Pause freezes the replica, and takes it from behind the address.
func (r *Replica) Pause() error {
	defer r.set.balancer.remove(r.port)
	return r.process.signal(syscall.SIGSTOP)
}

// Resume undoes Pause, and waits until the replica serves.
func (r *Replica) Resume(ctx context.Context) error {
	if err := r.process.signal(syscall.SIGCONT); err != nil {
		return err
	}
	return r.admit(ctx)
}

// Log is all that the replica has printed since it last started.
func (r *Replica) Log() (string, error) { return r.process.log() }

func (r *Replica) launch() error {
	if err := os.RemoveAll(r.process.logFile); err != nil {
		return err
	}
	return r.process.start(r.set.cluster.opts.Binary, r.args...)
}

// admit puts the replica behind the address once it is ready, as a readiness probe would.
func (r *Replica) admit(ctx context.Context) error {
	p, err := r.set.cluster.newProbe()
	if err != nil {
		return err
	}
	p.port = r.port
	err = r.process.await(ctx, func(ctx context.Context) error {
		_, err := p.getDirect(ctx, "/readyz")
		return err
	})
	if err != nil {
		return err
	}
	r.set.balancer.add(r.port)
	return r.process.await(ctx, p.ready)
}
