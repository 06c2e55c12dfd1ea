package managed

// Finalizer holds a parent until everything it applied has been cleaned up.
const Finalizer = "controller.projectcapsule.dev/finalize"

// Condition types.
const (
	// ConditionReady is True when the last pass left nothing to be done.
	ConditionReady = "Ready"
	// ConditionCordoned is True while the object is paused.
	ConditionCordoned = "Cordoned"
)

// Condition and event reasons.
const (
	// ReasonSucceeded goes with Ready=True.
	ReasonSucceeded = "Succeeded"
	// ReasonReconciling goes with Ready=Unknown during a generation's first pass.
	ReasonReconciling = "Reconciling"
	// ReasonFailed goes with Ready=False.
	ReasonFailed = "Failed"
	// ReasonCordoned goes with Cordoned=True, and with Ready=Unknown if no pass has run.
	ReasonCordoned = "Cordoned"
	// ReasonActive goes with Cordoned=False.
	ReasonActive = "Active"
)
