//go:build race || invariants

package invariants

// Enabled is true under -race and -tags invariants.
const Enabled = true
