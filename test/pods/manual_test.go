package pods

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenure-k8s/tenure/internal/testing/manual"
)

const root = "../.."

// block names the first shell block, directly under a heading of the manual, that has some text.
type block struct{ page, heading, text string }

var (
	installBlock   = block{"install.md", "With Helm", "helm install"}
	upgradeBlock   = block{"upgrading.md", "The steps", "helm upgrade"}
	uninstallBlock = block{"install.md", "Uninstalling", "helm uninstall"}
	backupBlock    = block{"operating.md", "Backup", "kubectl"}
	restoreBlock   = block{"operating.md", "Restore", "kubectl"}

	membersBlock        = block{"availability.md", "Staying up", "helm upgrade"}
	afterGrowthBlock    = block{"availability.md", "Growing from one replica", "kubectl"}
	membersRestoreBlock = block{"availability.md", "Restore", "kubectl"}
)

func (b block) read() (string, error) {
	page, err := manual.Read(filepath.Join(root, "docs", b.page))
	if err != nil {
		return "", err
	}
	for _, found := range page.Blocks {
		if found.Language == "sh" && found.Heading == b.heading && strings.Contains(found.Text, b.text) {
			return found.Text, nil
		}
	}
	return "", fmt.Errorf("docs/%s has no shell block with %q under the heading %q", b.page, b.text, b.heading)
}

// This needs no node, so make test notices an edit that would break make test-pods.
func TestManualHasTheCommandsThatRunInPods(t *testing.T) {
	for _, b := range []block{installBlock, upgradeBlock, uninstallBlock, backupBlock, restoreBlock, membersBlock, afterGrowthBlock, membersRestoreBlock} {
		if _, err := b.read(); err != nil {
			t.Error(err)
		}
	}
}
