package managed

import "k8s.io/apimachinery/pkg/runtime/schema"

// SchemeGroupVersion keys these types among the generated apply configurations.
// Nothing is served under it: the types appear inside the kinds of other groups.
var SchemeGroupVersion = schema.GroupVersion{Group: "managed.tenure.dev", Version: "shared"}
