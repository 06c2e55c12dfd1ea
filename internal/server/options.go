package server

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/server/store"
	apivalidation "github.com/tenure-k8s/tenure/internal/validation"
	"github.com/tenure-k8s/tenure/pkg/engine"
	"github.com/tenure-k8s/tenure/pkg/registry"
)

const defaultTenantBytes = 32 << 20

// Options holds the values of the server's flags.
type Options struct {
	generic     *genericoptions.ServerRunOptions
	recommended *genericoptions.RecommendedOptions

	dataDir       string
	dataQuota     int64
	members       memberOptions
	serviceName   string
	servicePort   int32
	caFile        string
	concurrency   int
	strandedGrace time.Duration
	leaseDuration time.Duration
	accounts      account.Defaults
	// allowSelfApproval is the default for templates that do not say.
	allowSelfApproval bool
	// names is settled at the start, from the flags, the store and the cluster.
	names names.Own
	// rulesOnlyWarn keeps the rules of Tenants from binding.
	rulesOnlyWarn bool
	// The limits of one ChangeWindow.
	maxWindowParticipants, maxWindowJournalBytes int
	maxRenderBytes                               int64
	maxTenantTargets                             int
	// What one Tenant may store. maxTenantBytes is 0 for the default.
	maxTenantObjects, maxTenantBytes int64
	// defaultMaxPrune is nil if there is no limit.
	defaultMaxPrune *intstr.IntOrString
	// enabled holds the switch of each API, by its name.
	enabled map[string]*bool
	// named holds the names that flags have chosen.
	named choices
}

// NewOptions returns the defaults.
func NewOptions() *Options {
	o := &Options{
		generic:       genericoptions.NewServerRunOptions(),
		recommended:   genericoptions.NewRecommendedOptions("/tenure", registry.StorageCodec),
		dataDir:       "/var/lib/tenure",
		dataQuota:     store.DefaultQuota,
		serviceName:   "tenure",
		servicePort:   443,
		concurrency:   22,
		strandedGrace: 10 * time.Minute,
		leaseDuration: 15 * time.Second,
		accounts:      account.Defaults{ServerNamespace: "tenure-system"},
		enabled:       map[string]*bool{},
		named:         choices{},

		maxRenderBytes:        fair.DefaultRenderBytes,
		maxTenantTargets:      25_000,
		maxTenantObjects:      5000,
		maxWindowParticipants: 256,
		maxWindowJournalBytes: 512 << 10,
	}
	for _, a := range apis {
		o.enabled[a.name] = new(true)
	}
	// Without this, one open watch holds up a shutdown for a minute.
	o.generic.ShutdownWatchTerminationGracePeriod = 2 * time.Second
	o.recommended.SecureServing.BindPort = 8443
	// Someone who was just granted a right should not go on being refused.
	o.recommended.Authorization.DenyCacheTTL = time.Second
	// On a cluster without this plugin's v1 API, the server would never be ready.
	o.recommended.Admission.DefaultOffPlugins.Insert(mutatingpolicy.PluginName)
	enableResourceQuota(o.recommended)
	spareEngineFromWebhooks(o.recommended.Admission)
	return o
}

// Flags returns the flags that set the options, in sections for --help.
func (o *Options) Flags() cliflag.NamedFlagSets {
	var sets cliflag.NamedFlagSets
	r := o.recommended
	o.addEngineFlags(sets.FlagSet("engine"))
	o.addClusterFlags(sets.FlagSet("cluster"))

	storage := sets.FlagSet("storage")
	storage.StringVar(&o.dataDir, "data-dir", o.dataDir, "Directory of the embedded etcd. Not used with --etcd-servers.")
	storage.Int64Var(&o.dataQuota, "data-quota-bytes", o.dataQuota,
		"Size of the embedded etcd's data at which clients can add no more. A third as much again is kept to end and delete things. At least 1 MiB.")
	storage.Int64Var(&o.maxTenantObjects, "max-tenant-objects", o.maxTenantObjects,
		"How many TenantResources, permits and permit templates one Tenant, or one namespace outside Tenants, may store.")
	storage.Int64Var(&o.maxTenantBytes, "max-tenant-bytes", o.maxTenantBytes,
		"How many bytes the objects that --max-tenant-objects counts may take. It also sets how fast they may be written, "+
			"and how much their revisions and their permit records may each take. "+
			"By default 32 MiB, or an eighth of --data-quota-bytes if that is less. At least 64 KiB.")
	o.members.addFlags(storage)
	r.Etcd.AddFlags(storage)
	storage.Lookup("etcd-servers").Usage = "URLs of an external etcd, separated by commas. By default the server runs an embedded one."

	serving := sets.FlagSet("serving")
	serving.StringVar(&o.caFile, "tls-ca-file", o.caFile,
		"File with the CA bundle by which kube-apiserver trusts --tls-cert-file. Set it together with that flag and --tls-private-key-file.")
	r.SecureServing.AddFlags(serving)
	serving.Lookup("tls-cert-file").Usage = "File with the serving certificate, followed by any intermediates. " +
		"By default the server issues its own and keeps it in a Secret."
	serving.Lookup("secure-port").Usage = "Port on which the server listens for HTTPS."
	serving.Lookup("cert-dir").Hidden = true

	r.Authentication.AddFlags(sets.FlagSet("authentication"))
	r.Authorization.AddFlags(sets.FlagSet("authorization"))
	r.Admission.AddFlags(sets.FlagSet("admission"))
	r.Audit.AddFlags(sets.FlagSet("audit"))

	generic := sets.FlagSet("generic")
	o.generic.AddUniversalFlags(generic)
	r.Features.AddFlags(generic)
	r.EgressSelector.AddFlags(generic)
	r.Traces.AddFlags(generic)
	return sets
}

func (o *Options) addEngineFlags(fs *pflag.FlagSet) {
	for _, a := range apis {
		if a.kinds != "" {
			fs.BoolVar(o.enabled[a.name], "enable-"+a.name, *o.enabled[a.name], fmt.Sprintf("Serve %s (%s). This works with the other APIs off.", a.kinds, a.groupVersion))
			o.named.addFlag(fs, a)
		}
	}
	fs.BoolVar(&o.allowSelfApproval, "allow-self-approval", o.allowSelfApproval,
		"Let requestors approve their own permits, unless the template sets approvals.allowSelfApproval.")
	fs.BoolVar(&o.rulesOnlyWarn, "tenant-rules-warn-only", o.rulesOnlyWarn,
		"Admit what breaks a Tenant's rules, with a warning and an audit annotation, and add no quota, policy, metadata or default for them.")
	fs.IntVar(&o.maxWindowParticipants, "max-window-participants", o.maxWindowParticipants,
		"How many pairs of action and object one ChangeWindow may have. A window with more patches nothing, unless it sets spec.maxParticipants.")
	fs.IntVar(&o.maxWindowJournalBytes, "max-window-journal-bytes", o.maxWindowJournalBytes,
		"How large the journal, in which a ChangeWindow records what it must restore, may be. A window with a larger one patches nothing.")
	fs.Int64Var(&o.maxRenderBytes, "max-render-bytes", o.maxRenderBytes,
		"How much memory the objects that are read and rendered for one destination, preview destination or permit may take, by estimate. "+
			"All together may take three times this. At least 1 MiB.")
	fs.IntVar(&o.maxTenantTargets, "max-tenant-targets", o.maxTenantTargets,
		"How many objects the TenantResources and permits of one Tenant, or of one namespace outside Tenants, may keep in the cluster. Existing ones stay.")
	fs.Func("default-max-prune", "The spec.maxPrune of replications that set none: a `number` or a percentage, such as 10%. By default they have no limit.",
		func(value string) error {
			o.defaultMaxPrune = new(intstr.Parse(value))
			return apivalidation.Share(o.defaultMaxPrune, field.NewPath("maxPrune")).ToAggregate()
		})
	fs.IntVar(&o.concurrency, "concurrency", o.concurrency, "How many requests to write objects or read their sources may be in flight at once.")
	fs.DurationVar(&o.leaseDuration, "lease-duration", o.leaseDuration,
		"How long the other replicas wait for a silent leader before one takes over. Whole seconds, at least 5s.")
	fs.DurationVar(&o.strandedGrace, "stranded-protection-grace", o.strandedGrace,
		"How long an object stays protected when no replication or permit claims it, as after a restore. At least 1s.")
	fs.StringVar(&o.accounts.Tenant, "tenant-default-service-account", o.accounts.Tenant,
		"ServiceAccount, in its own namespace, of a TenantResource that names none. By default its Tenant's executor. "+
			"The CapsuleConfiguration overrides this.")
	fs.StringVar(&o.accounts.Global.Name, "global-default-service-account", o.accounts.Global.Name,
		"ServiceAccount of a GlobalTenantResource that names none. By default "+account.DefaultExecutor+" in --namespace. "+
			"The CapsuleConfiguration overrides this.")
	fs.StringVar(&o.accounts.Global.Namespace, "global-default-service-account-namespace", o.accounts.Global.Namespace,
		"Namespace of --global-default-service-account. Set both or neither.")
}

func (o *Options) addClusterFlags(fs *pflag.FlagSet) {
	o.recommended.CoreAPI.AddFlags(fs)
	fs.Lookup("kubeconfig").Usage = "Kubeconfig of the cluster, and the default for --authentication-kubeconfig and " +
		"--authorization-kubeconfig. Not needed in a pod."
	fs.StringVar(&o.accounts.ServerNamespace, "namespace", o.accounts.ServerNamespace, "Namespace of the server's Service, certificate and executors.")
	fs.StringVar(&o.serviceName, "service-name", o.serviceName, "Service through which kube-apiserver reaches the server.")
	fs.Int32Var(&o.servicePort, "service-port", o.servicePort, "Port of the Service that --service-name names.")
}

// complete fills in what follows from other flags.
func (o *Options) complete() error {
	r := o.recommended
	kubeconfig := r.CoreAPI.CoreAPIKubeconfigPath
	r.Authentication.RemoteKubeConfigFile = cmp.Or(r.Authentication.RemoteKubeConfigFile, kubeconfig)
	r.Authorization.RemoteKubeConfigFile = cmp.Or(r.Authorization.RemoteKubeConfigFile, kubeconfig)
	if err := o.generic.ComponentGlobalsRegistry.Set(); err != nil {
		return err
	}
	return o.generic.Complete()
}

// validate reports every bad flag at once.
func (o *Options) validate() error {
	// The embedded etcd has no address yet, and the generic options insist on one.
	recommended, etcd := *o.recommended, *o.recommended.Etcd
	if o.embedded() {
		etcd.StorageConfig.Transport.ServerList = []string{o.dataDir}
	}
	recommended.Etcd = &etcd
	errs := slices.Concat(o.generic.Validate(), recommended.Validate(), o.validateNames(), []error{o.accounts.Validate(), o.members.validate(o.embedded())})

	require := func(ok bool, message string) {
		if !ok {
			errs = append(errs, errors.New(message))
		}
	}
	files := o.recommended.SecureServing.ServerCert.CertKey
	require((files.CertFile == "") == (files.KeyFile == "") && (files.CertFile == "") == (o.caFile == ""),
		"--tls-cert-file, --tls-private-key-file and --tls-ca-file must be set together")
	require(o.recommended.SecureServing.BindPort != 0, "--secure-port must not be 0")
	require(o.servicePort >= 1 && o.servicePort <= 65535, "--service-port must be between 1 and 65535")
	require(o.concurrency >= 1, "--concurrency must be at least 1")
	require(o.maxRenderBytes >= 1<<20, "--max-render-bytes must be at least 1048576")
	require(o.maxTenantTargets >= 1, "--max-tenant-targets must be at least 1")
	require(o.maxTenantObjects >= 1, "--max-tenant-objects must be at least 1")
	require(o.maxTenantBytes == 0 || o.maxTenantBytes >= 64<<10, "--max-tenant-bytes must be at least 65536")
	require(o.maxWindowParticipants >= 1, "--max-window-participants must be at least 1")
	require(o.maxWindowJournalBytes >= 1, "--max-window-journal-bytes must be at least 1")
	require(o.leaseDuration >= engine.MinLeaseDuration && o.leaseDuration%time.Second == 0,
		"--lease-duration must be whole seconds, and at least "+engine.MinLeaseDuration.String())
	require(o.strandedGrace >= time.Second, "--stranded-protection-grace must be at least 1s")
	require(o.dataQuota >= 1<<20, "--data-quota-bytes must be at least 1048576")
	require(o.dataDir != "" || !o.embedded(), "--data-dir or --etcd-servers must be set")
	require(etcd.DefaultStorageMediaType == runtime.ContentTypeJSON, "--storage-media-type must be "+runtime.ContentTypeJSON)
	return errors.Join(errs...)
}

func (o *Options) validateNames() []error {
	var errs []error
	check := func(flag, value string, rule func(string) []string) {
		if problems := rule(value); len(problems) > 0 {
			errs = append(errs, fmt.Errorf("--%s %q: %s", flag, value, strings.Join(problems, "; ")))
		}
	}
	checkIfSet := func(flag, value string, rule func(string) []string) {
		if value != "" {
			check(flag, value, rule)
		}
	}
	check("namespace", o.accounts.ServerNamespace, validation.IsDNS1123Label)
	check("service-name", o.serviceName, validation.IsDNS1123Label)
	checkIfSet("tenant-default-service-account", o.accounts.Tenant, validation.IsDNS1123Subdomain)
	checkIfSet("global-default-service-account", o.accounts.Global.Name, validation.IsDNS1123Subdomain)
	checkIfSet("global-default-service-account-namespace", o.accounts.Global.Namespace, validation.IsDNS1123Label)
	return errs
}

func (o *Options) embedded() bool {
	return len(o.recommended.Etcd.StorageConfig.Transport.ServerList) == 0
}

func (o *Options) tenantBytes() int64 {
	return cmp.Or(o.maxTenantBytes, min(defaultTenantBytes, o.dataQuota/8))
}

func (o *Options) served() apiList {
	return slices.DeleteFunc(slices.Clone(apis), func(a api) bool { return !*o.enabled[a.name] })
}

func (o *Options) service() types.NamespacedName {
	return types.NamespacedName{Namespace: o.accounts.ServerNamespace, Name: o.serviceName}
}
