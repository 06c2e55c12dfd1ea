package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ReplicaSet is several servers behind one address, on an etcd of several members.
type ReplicaSet struct {
	Replicas []*Replica
	Members  []*Member

	cluster  *Cluster
	balancer *balancer
	// ports are those handed out, which may not be bound yet.
	ports []int
}

// ReplicaSetOptions sizes a ReplicaSet.
type ReplicaSetOptions struct {
	// Dir holds the members' data. The logs are in the cluster's folder.
	Dir               string
	Replicas, Members int
	// Flags are added to each server's.
	Flags []string
}

// Member is one member of a ReplicaSet's etcd.
type Member struct {
	// URL is where it serves clients, without TLS.
	URL     string
	process *process
}

// Replica is one server of a ReplicaSet.
type Replica struct {
	set     *ReplicaSet
	process *process
	port    int
	args    []string
}

// StartReplicaSet takes the place of the cluster's own server, with an empty
// store. After Close, StartTenure brings that server back.
func (c *Cluster) StartReplicaSet(ctx context.Context, opts ReplicaSetOptions) (*ReplicaSet, error) {
	if err := c.StopTenure(); err != nil {
		return nil, err
	}
	args, err := c.prepareTenure(ctx)
	if err != nil {
		return nil, err
	}
	s := &ReplicaSet{cluster: c}
	if s.balancer, err = newBalancer(c.ports.Tenure); err != nil {
		return nil, err
	}
	if err = s.startMembers(ctx, opts); err == nil {
		err = s.startReplicas(ctx, opts, args)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close kills every process of the set.
func (s *ReplicaSet) Close() error {
	err := s.balancer.listener.Close()
	for _, replica := range s.Replicas {
		err = errors.Join(err, replica.Kill())
	}
	for _, member := range s.Members {
		err = errors.Join(err, member.Kill())
	}
	return err
}

// Endpoints lists the members' URLs.
func (s *ReplicaSet) Endpoints() (urls []string) {
	for _, member := range s.Members {
		urls = append(urls, member.URL)
	}
	return urls
}

func (s *ReplicaSet) freePorts(count int) ([]int, error) {
	for range count {
		port, err := FreePort(s.ports...)
		if err != nil {
			return nil, err
		}
		s.ports = append(s.ports, port)
	}
	return s.ports[len(s.ports)-count:], nil
}

func (s *ReplicaSet) startMembers(ctx context.Context, opts ReplicaSetOptions) error {
	program, err := EtcdProgram(ctx, s.cluster.opts.Root)
	if err != nil {
		return err
	}
	ports, err := s.freePorts(2 * opts.Members)
	if err != nil {
		return err
	}
	var peers []string
	for i, port := range ports[:opts.Members] {
		peers = append(peers, fmt.Sprintf("member-%d=http://%s", i, address(port)))
	}
	for i, port := range ports[opts.Members:] {
		id, peer, _ := strings.Cut(peers[i], "=")
		member := &Member{URL: "http://" + address(port), process: s.cluster.newProcess(id, "--data-dir="+filepath.Join(opts.Dir, id))}
		s.Members = append(s.Members, member)
		err := member.process.start(program, "--name="+id, "--initial-cluster="+strings.Join(peers, ","),
			"--listen-client-urls="+member.URL, "--advertise-client-urls="+member.URL,
			"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer,
			"--log-level=warn", "--unsafe-no-fsync="+strconv.FormatBool(s.cluster.opts.NoSync))
		if err != nil {
			return err
		}
	}
	return nil
}

// startReplicas starts them all at once, as a new Deployment does.
func (s *ReplicaSet) startReplicas(ctx context.Context, opts ReplicaSetOptions, args []string) error {
	ports, err := s.freePorts(opts.Replicas)
	if err != nil {
		return err
	}
	for i, port := range ports {
		id := fmt.Sprint("replica-", i)
		replica := &Replica{
			set: s, port: port, process: s.cluster.newProcess(id, "--data-dir="+filepath.Join(opts.Dir, id)),
			args: slices.Concat(args, opts.Flags, []string{"--secure-port=" + strconv.Itoa(port), "--etcd-servers=" + strings.Join(s.Endpoints(), ",")}),
		}
		s.Replicas = append(s.Replicas, replica)
		if err := replica.launch(); err != nil {
			return err
		}
	}
	for _, replica := range s.Replicas {
		if err := replica.admit(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Kill ends the member with SIGKILL.
func (m *Member) Kill() error { return m.process.kill() }

// Start brings back a replica that was killed, and waits until it serves.
func (r *Replica) Start(ctx context.Context) error {
	if err := r.launch(); err != nil {
		return err
	}
	return r.admit(ctx)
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
func (r *Replica) Log() (string, error) {
	data, err := os.ReadFile(r.process.logFile)
	return string(data), err
}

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
