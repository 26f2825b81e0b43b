// Package avx512 says whether the kernels that need AVX-512 can run.
package avx512

import "golang.org/x/sys/cpu"

// Usable is true on Intel's processors from Ice Lake on, and AMD's from Zen 4 on. The earlier ones with
// AVX-512 lack the permutations of bytes, and lower their clock for it.
var Usable = cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VBMI && cpu.X86.HasBMI2
