// Package invariants tells whether this build pays for the costly checks:
// checksums of frozen buffers, poison in freed ones and the leak report.
package invariants
