package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"

	"github.com/tenure-k8s/tenure/internal/server/certificate"
	"github.com/tenure-k8s/tenure/internal/server/store"
)

const (
	memberCount = 3
	// memberClaims selects the claims that the chart gives to members.
	memberClaims = "tenure.dev/store=member"
)

// memberOptions holds the flags by which servers share an embedded store.
type memberOptions struct {
	all           []store.Member
	name          string
	formerClaim   string
	awaitHandOver bool
}

func (m *memberOptions) addFlags(fs *pflag.FlagSet) {
	fs.Func("member", "One of the three servers that share the embedded etcd, as `NAME=HOST:PORT`. Give all three to each, in the same order. "+
		"A member listens on its port and on the next.", func(value string) error {
		member, err := store.ParseMember(value)
		m.all = append(m.all, member)
		return err
	})
	fs.StringVar(&m.name, "member-name", m.name, "Which --member this server is.")
	fs.StringVar(&m.formerClaim, "former-claim", m.formerClaim,
		"PersistentVolumeClaim of a former single replica. While it exists, the members wait for tenure hand-over to give them its store, and create no empty one.")
	fs.BoolVar(&m.awaitHandOver, "await-hand-over", m.awaitHandOver,
		"The members create no empty store, even if --former-claim does not exist. The chart sets it with persistence.existingClaim.")
}

func (m *memberOptions) self() (store.Member, bool) {
	i := slices.IndexFunc(m.all, func(member store.Member) bool { return member.Name == m.name })
	if i < 0 {
		return store.Member{}, false
	}
	return m.all[i], true
}

func (m *memberOptions) validateList() error {
	if len(m.all) != memberCount {
		return fmt.Errorf("--member must be given %d times", memberCount)
	}
	for i, a := range m.all {
		if slices.ContainsFunc(m.all[:i], func(b store.Member) bool { return a.Name == b.Name || a.Host == b.Host && a.Port == b.Port }) {
			return fmt.Errorf("--member %s has the name or the address of another", a.Name)
		}
	}
	return nil
}

func (m *memberOptions) validate(embedded bool) error {
	if len(m.all) == 0 && m.name == "" {
		return nil
	}
	if !embedded {
		return errors.New("--member and --member-name cannot be used with --etcd-servers")
	}
	if _, found := m.self(); !found {
		return errors.Join(m.validateList(), fmt.Errorf("--member-name %q is not the name of a --member", m.name))
	}
	return m.validateList()
}

func (o *Options) membership(client kubernetes.Interface, self store.Member) store.Membership {
	namespace, claim := o.accounts.ServerNamespace, o.members.formerClaim
	return store.Membership{
		Members: o.members.all, Self: self, BindAddress: o.recommended.SecureServing.BindAddress.String(),
		Certificate: func(ctx context.Context) (cert, key []byte, err error) {
			return certificate.OfMembers(ctx, client.CoreV1().Secrets(namespace), o.serviceName+"-members", store.MemberHost)
		},
		MayCreate: func(ctx context.Context) error {
			if o.members.awaitHandOver {
				return errors.New("no hand-over Job has brought the store: correct the chart's persistence.existingClaim, " +
					"or restore a backup, or unset that value and delete the pods to start empty")
			}
			if claim == "" {
				return nil
			}
			switch _, err := client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, claim, metav1.GetOptions{}); {
			case apierrors.IsNotFound(err):
				return nil
			case err != nil:
				return err
			}
			return fmt.Errorf("the claim %[1]s may hold the store: if no hand-over Job is running, set the chart's persistence.existingClaim=%[1]s, "+
				"or restore a backup, or delete that claim to start empty", claim)
		},
	}
}

// startEmbedded starts this server's etcd, alone or as a member.
func (o *Options) startEmbedded(ctx context.Context, client kubernetes.Interface) (*store.Embedded, error) {
	quota := store.WithReserve(o.dataQuota)
	if self, found := o.members.self(); found {
		return store.StartMember(ctx, o.dataDir, quota, o.membership(client, self))
	}
	if !store.Exists(o.dataDir) {
		claims, err := client.CoreV1().PersistentVolumeClaims(o.accounts.ServerNamespace).List(ctx, metav1.ListOptions{LabelSelector: memberClaims})
		if err != nil {
			return nil, fmt.Errorf("look for the volumes of members: %w", err)
		}
		var names []string
		for _, claim := range claims.Items {
			names = append(names, claim.Name)
		}
		if len(names) > 0 {
			return nil, fmt.Errorf("this volume is empty, and the store may be in the claims %s: go back to three replicas, "+
				"or restore a backup here, or delete those claims to start empty", strings.Join(names, ", "))
		}
	}
	return store.StartEmbeddedWithQuota(ctx, o.dataDir, quota)
}

func newHandOverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hand-over HOST:PORT",
		Short: "Give the store of a single replica to three members",
		Long: "Hand-over runs the store in --data-dir until all three members have joined it, and then leaves.\n" +
			"They reach it at HOST:PORT and the next port. The chart runs it when an installation grows.",
		Args: cobra.ExactArgs(1),
	}
	o := borrowFlags(cmd, []string{"data-dir", "member", "bind-address", "kubeconfig", "namespace", "service-name"}, func(*pflag.FlagSet) {})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		self, err := store.ParseMember("hand-over=" + args[0])
		if err = errors.Join(err, o.members.validateList()); err != nil {
			return err
		}
		config, err := o.clusterConfig()
		if err != nil {
			return err
		}
		client, err := kubernetes.NewForConfig(config)
		if err != nil {
			return err
		}
		if err := store.HandOver(genericapiserver.SetupSignalContext(), o.dataDir, o.membership(client, self)); err != nil {
			return fmt.Errorf("hand over the store in %s (--data-dir): %w", o.dataDir, err)
		}
		cmd.Println("The members hold the store, and no longer need this volume.")
		return nil
	}
	return cmd
}
