//go:build !purego

package repeats

import "golang.org/x/sys/cpu"

// Every processor with these has LZCNT too.
var haveKernel = cpu.X86.HasAVX2 && cpu.X86.HasBMI1

//go:noescape
func searchVector(f *Finder) (count int)
