package permits

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/blueprint"
	"github.com/tenure-k8s/tenure/pkg/engine/params"
)

// obtainTimeout is how long Obtain waits for the engine.
const obtainTimeout = time.Minute

var paramsPath = field.NewPath("spec", "params")

type request struct {
	env *cli.Env

	name, reason, file   string
	params               []string
	duration             durationFlag
	start                timeFlag
	global, noForm, wait bool
	timeout              time.Duration
	format               cli.Format
}

func newRequest(env *cli.Env) *cobra.Command {
	r := &request{env: env}
	command := &cobra.Command{
		Use:   "request [TEMPLATE]",
		Short: "Ask for a permit, or list the templates on offer",
		Example: `  # What is on offer?
  kubectl tenure request -n payroll-prod

  # Fill in the template's form, and wait until the permit is active
  kubectl tenure request edit-settings -n payroll-prod --wait

  # With no form
  kubectl tenure request edit-settings --param settings=tax-rates --duration 1h`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: r.complete,
		RunE: func(command *cobra.Command, args []string) error {
			cluster, err := env.Connect()
			switch {
			case err != nil:
				return err
			case len(args) == 1:
				return r.run(command.Context(), cluster, args[0])
			case r.hasParams() || r.wait || r.name != "" || r.reason != "" || r.duration != "" || r.start.at != nil:
				return errors.New("name the template to request")
			}
			return listOffers(command.Context(), env, cluster, r.format)
		},
	}
	flags := command.Flags()
	flags.StringArrayVarP(&r.params, "param", "p", nil, "A parameter, as NAME=VALUE or NAME:=JSON. Dots in NAME nest; repeat it for a list")
	flags.StringVarP(&r.file, "params-file", "f", "", "A YAML or JSON file of parameters, or - for standard input. --param overrides it")
	flags.StringVar(&r.name, "name", "", "The permit's name. By default the template's, with a random suffix")
	flags.StringVar(&r.reason, "reason", "", "Why you need the permit")
	flags.Var(&r.duration, "duration", "How long you need it, such as 30m or 2d")
	flags.Var(&r.start, "start-time", "Start no sooner than this RFC 3339 time")
	flags.BoolVar(&r.global, "global", false, "Use the global template, though the namespace has one of that name")
	flags.BoolVar(&r.noForm, "no-form", false, "Ask no questions on a terminal, as with --param or --params-file. Only the form uses the schema's defaults")
	flags.BoolVar(&r.wait, "wait", false, "Wait until the permit is active, and fail if it is denied, fails, expires or cannot be rendered")
	flags.DurationVar(&r.timeout, "timeout", 0, "How long --wait waits. 0 means no limit")
	r.format.AddFlag(command)
	return command
}

func (r *request) complete(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if cluster, err := r.env.Connect(); err == nil && len(args) == 0 {
		if c, err := readCatalogue(command.Context(), cluster); err == nil {
			for _, offer := range c.offers {
				names = append(names, offer.Meta.Name)
			}
		}
	}
	return cli.Completions(names, typed)
}

func (r *request) hasParams() bool { return len(r.params) > 0 || r.file != "" }

func (r *request) run(ctx context.Context, cluster *cli.Cluster, template string) error {
	if r.timeout < 0 || (r.timeout > 0 && !r.wait) {
		return errors.New("--timeout needs --wait, and may not be negative")
	}
	offer, err := r.findOffer(ctx, cluster, template)
	if err != nil {
		return err
	}
	permit, err := r.compose(ctx, cluster, offer)
	if err != nil {
		return err
	}
	client := permitsIn(cluster, cluster.Namespace)
	if permit, err = client.Create(ctx, permit, metav1.CreateOptions{}); err != nil {
		return explain(err)
	}
	if !r.wait {
		return report(r.env, r.format, permit, "created")
	}
	r.env.Err.Printf("resourcepermit/%s created\n", cli.Text(permit.Name))
	ctx, cancel := watchtools.ContextWithOptionalTimeout(ctx, r.timeout)
	defer cancel()
	if permit, err = follow(ctx, client, permit, isActive, r.env.Err); err != nil {
		return err
	}
	return report(r.env, r.format, permit, standing(permit))
}

// Obtain creates a permit for another command, and reports on it once it is active or waits for a reviewer.
func Obtain(ctx context.Context, env *cli.Env, format cli.Format, permit *addons.ResourcePermit) error {
	cluster, err := env.Connect()
	if err != nil {
		return err
	}
	client := permitsIn(cluster, permit.Namespace)
	if permit, err = client.Create(ctx, permit, metav1.CreateOptions{}); err != nil {
		return explain(err)
	}
	ctx, cancel := context.WithTimeout(ctx, obtainTimeout)
	defer cancel()
	if permit, err = follow(ctx, client, permit, func(p *addons.ResourcePermit) bool { return isActive(p) || waitingFor(p) != "" }, env.Err); err != nil {
		return err
	}
	return report(env, format, permit, standing(permit))
}

// standing describes a permit that is active, or waits to be.
func standing(permit *addons.ResourcePermit) string {
	switch active := permit.Status.Active; {
	case !isActive(permit):
		return "waits for " + waitingFor(permit)
	case active != nil && active.Until != nil:
		return "is active until " + formatTime(active.Until)
	}
	return "is active, with no end"
}

// compose returns a permit that has passed the checks which need no server.
func (r *request) compose(ctx context.Context, cluster *cli.Cluster, offer blueprint.Offer) (*addons.ResourcePermit, error) {
	schema, errs := params.Compile(cmp.Or(offer.Spec.ParamSchema, &runtime.RawExtension{}).Raw, field.NewPath("spec", "paramSchema"))
	if len(errs) > 0 {
		return nil, faults("the template's schema is not valid", errs)
	}
	permit := &addons.ResourcePermit{
		ObjectMeta: metav1.ObjectMeta{Name: r.name},
		Spec: addons.ResourcePermitSpec{
			Template: addons.TemplateReference{Kind: offer.Kind, Name: offer.Meta.Name},
			Reason:   r.reason, Duration: managed.Duration(r.duration), StartTime: r.start.at,
		},
	}
	if r.name == "" {
		permit.GenerateName = offer.Meta.Name + "-"
	}
	if _, err := offer.Snapshot(permit); err != nil {
		return nil, err
	}
	var values map[string]any
	var err error
	if input, ok := r.env.In.(*os.File); ok && r.env.Interactive() && !r.hasParams() && !r.noForm && os.Getenv("TERM") != "dumb" {
		f := &form{asker: terminal{r.env, newKeyboard(input)}, screen: r.env.Out, pick: pickers{cluster}.list}
		values, err = f.fill(ctx, schema, offer, permit)
	} else {
		values, err = givenParams(schema.Root(), r.file, r.env.In, r.params)
	}
	if err != nil {
		return nil, err
	}
	raw, errs := checkParams(ctx, schema, values)
	if len(errs) > 0 {
		return nil, faults("the parameters do not fit template "+offer.Meta.Name, errs)
	}
	if len(values) > 0 {
		permit.Spec.Params = &runtime.RawExtension{Raw: raw}
	}
	return permit, nil
}

func checkParams(ctx context.Context, schema *params.Schema, values map[string]any) ([]byte, field.ErrorList) {
	raw, err := json.Marshal(values)
	if err != nil {
		return nil, field.ErrorList{field.InternalError(paramsPath, err)}
	}
	_, errs := schema.Check(ctx, raw, paramsPath)
	return raw, errs
}

func faults(heading string, errs field.ErrorList) error {
	var lines strings.Builder
	for _, err := range errs {
		lines.WriteString("\n  " + err.Error())
	}
	return fmt.Errorf("%s:%s", heading, &lines)
}
