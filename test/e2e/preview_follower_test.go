package e2e

import "testing"

func TestPreviewIsAnsweredByAReplicaThatDoesNotLead(t *testing.T) {
	f := alone(t)
	external := startExternalEtcd(f, cluster, 1)
	etcd, flags := etcdClient(f, external), append(external.Flags(), "--etcd-prefix=/follower")
	f.StartServer(flags...)
	f.Tenant("t", "a")
	f.WaitReady(f.Apply(previewedGlobal + "  resources:\n" + previewBlock("protect: false", "kept=x", "dropped=x")))

	// The oldest key wins the election, so the restarted server waits behind this one.
	f.StopServer()
	_, err := etcd.Put(f.Ctx(), "/follower/engine/election/another-replica", "")
	f.Must(err)
	f.StartServer(flags...)
	actions, _ := f.previewed(previewedGlobal + "  resources:\n" + previewBlock("protect: false", "kept=x"))
	f.Equal("actions", actions, map[string]string{"kept": "Unchanged", "dropped": "Delete"})
}
