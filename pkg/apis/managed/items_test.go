package managed

import "testing"

func TestCompareItemsRanksItsKeys(t *testing.T) {
	// Each item is greater in one key than all before it, and smaller in the lesser keys.
	sorted := []ProcessedItem{{}, {Origin: "z"}, {Group: "z"}, {Kind: "z"}, {Name: "z"}, {Namespace: "z"}, {Tenant: "z"}}
	for i, later := range sorted {
		for _, earlier := range sorted[:i] {
			if CompareItems(earlier, later) >= 0 || CompareItems(later, earlier) <= 0 {
				t.Errorf("%+v does not sort before %+v", earlier, later)
			}
		}
	}
}
