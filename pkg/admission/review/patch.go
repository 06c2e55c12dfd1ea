package review

import (
	"encoding/json"

	admissionv1 "k8s.io/api/admission/v1"
)

// PatchOperation is one step of a JSON patch.
type PatchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// SetPatch has a response change the object, unless the patch is empty.
func SetPatch(response *admissionv1.AdmissionResponse, patch []PatchOperation) error {
	if len(patch) == 0 {
		return nil
	}
	encoded, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	response.Patch, response.PatchType = encoded, new(admissionv1.PatchTypeJSONPatch)
	return nil
}
