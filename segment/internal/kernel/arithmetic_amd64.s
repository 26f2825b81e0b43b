//go:build !purego

#include "textflag.h"

// Each of these folds v into acc, lane by lane. They and FOLD clobber Y14 and Y13.
#define MIN32(v, acc) VPMINSD v, acc, acc
#define MAX32(v, acc) VPMAXSD v, acc, acc
#define MIN64(v, acc) VPCMPGTQ v, acc, Y14; VBLENDVPD Y14, v, acc, acc
#define MAX64(v, acc) VPCMPGTQ acc, v, Y14; VBLENDVPD Y14, v, acc, acc
#define UNION(v, acc) VPOR v, acc, acc

// FOLD64 and FOLD32 reduce the lanes of acc to its first.
#define FOLD64(OP, acc) \
	VPERMQ  $0x4E, acc, Y13; \
	OP(Y13, acc);            \
	VPSHUFD $0x4E, acc, Y13; \
	OP(Y13, acc)

#define FOLD32(OP, acc) \
	FOLD64(OP, acc);         \
	VPSHUFD $0xB1, acc, Y13; \
	OP(Y13, acc)

// NEXT steps BX over a slice eight values at a time. CX is its length less
// eight, and the last step overlaps the one before rather than leave a tail.
#define NEXT(loop, done) \
	CMPQ    BX, CX; \
	JEQ     done;   \
	ADDQ    $8, BX; \
	CMPQ    BX, CX; \
	JLE     loop;   \
	MOVQ    CX, BX; \
	JMP     loop

// ORDERED32 and ORDERED64 load values and flip the bits Y8 of the negative ones.
#define ORDERED32(address, v) \
	VMOVDQU address, v;   \
	VPSRAD  $31, v, Y13;  \
	VPAND   Y8, Y13, Y13; \
	VPXOR   Y13, v, v

#define ORDERED64(address, v) \
	VMOVDQU  address, v;   \
	VPCMPGTQ v, Y9, Y13;   \
	VPAND    Y8, Y13, Y13; \
	VPXOR    Y13, v, v

TEXT ·minMax32(SB), NOSPLIT, $0-32
	MOVQ         src+0(FP), SI
	MOVQ         n+8(FP), CX
	MOVL         flip+16(FP), AX
	VMOVD        AX, X8
	VPBROADCASTD X8, Y8
	SUBQ         $8, CX
	XORL         BX, BX
	ORDERED32((SI), Y0)
	VMOVDQA      Y0, Y1

loop:
	PREFETCHT0 2048(SI)(BX*4)
	ORDERED32((SI)(BX*4), Y4)
	MIN32(Y4, Y0)
	MAX32(Y4, Y1)
	NEXT(loop, done)

done:
	FOLD32(MIN32, Y0)
	FOLD32(MAX32, Y1)
	VMOVD X0, AX
	VMOVD X1, BX
	MOVL  AX, lo+24(FP)
	MOVL  BX, hi+28(FP)
	VZEROUPPER
	RET

TEXT ·minMax64(SB), NOSPLIT, $0-40
	MOVQ         src+0(FP), SI
	MOVQ         n+8(FP), CX
	VPBROADCASTQ flip+16(FP), Y8
	VPXOR        Y9, Y9, Y9
	SUBQ         $8, CX
	XORL         BX, BX
	ORDERED64((SI), Y0)
	VMOVDQA      Y0, Y1
	VMOVDQA      Y0, Y2
	VMOVDQA      Y0, Y3

loop:
	PREFETCHT0 2048(SI)(BX*8)
	ORDERED64((SI)(BX*8), Y4)
	ORDERED64(32(SI)(BX*8), Y5)
	MIN64(Y4, Y0)
	MAX64(Y4, Y1)
	MIN64(Y5, Y2)
	MAX64(Y5, Y3)
	NEXT(loop, done)

done:
	MIN64(Y2, Y0)
	MAX64(Y3, Y1)
	FOLD64(MIN64, Y0)
	FOLD64(MAX64, Y1)
	VMOVQ X0, lo+24(FP)
	VMOVQ X1, hi+32(FP)
	VZEROUPPER
	RET

TEXT ·passMixed(SB), NOSPLIT, $0-32
	MOVQ src_base+0(FP), SI
	MOVQ src_len+8(FP), CX
	XORL BX, BX

loop:
	VPBROADCASTD (SI)(BX*4), Y0
	VPXOR        (SI)(BX*4), Y0, Y0
	VPTEST       Y0, Y0
	JZ           done
	ADDQ         $8, BX
	CMPQ         BX, CX
	JB           loop

done:
	MOVQ BX, ret+24(FP)
	VZEROUPPER
	RET

TEXT ·deltas32(SB), NOSPLIT, $0-28
	MOVQ    dst+0(FP), DI
	MOVQ    src+8(FP), SI
	MOVQ    n+16(FP), CX
	SUBQ    $8, CX
	XORL    BX, BX
	VMOVDQU 4(SI), Y0
	VPSUBD  (SI), Y0, Y0

loop:
	VMOVDQU 4(SI)(BX*4), Y4
	VPSUBD  (SI)(BX*4), Y4, Y4
	VMOVDQU Y4, (DI)(BX*4)
	MIN32(Y4, Y0)
	NEXT(loop, done)

done:
	FOLD32(MIN32, Y0)
	VMOVD X0, AX
	MOVL  AX, ret+24(FP)
	VZEROUPPER
	RET

TEXT ·deltas64(SB), NOSPLIT, $0-32
	MOVQ    dst+0(FP), DI
	MOVQ    src+8(FP), SI
	MOVQ    n+16(FP), CX
	SUBQ    $8, CX
	XORL    BX, BX
	VMOVDQU 8(SI), Y0
	VPSUBQ  (SI), Y0, Y0
	VMOVDQA Y0, Y1

loop:
	VMOVDQU 8(SI)(BX*8), Y4
	VMOVDQU 40(SI)(BX*8), Y5
	VPSUBQ  (SI)(BX*8), Y4, Y4
	VPSUBQ  32(SI)(BX*8), Y5, Y5
	VMOVDQU Y4, (DI)(BX*8)
	VMOVDQU Y5, 32(DI)(BX*8)
	MIN64(Y4, Y0)
	MIN64(Y5, Y1)
	NEXT(loop, done)

done:
	MIN64(Y1, Y0)
	FOLD64(MIN64, Y0)
	VMOVQ X0, ret+24(FP)
	VZEROUPPER
	RET

TEXT ·rebase32(SB), NOSPLIT, $0-28
	MOVQ         values+0(FP), SI
	MOVQ         n+8(FP), CX
	MOVL         base+16(FP), AX
	VMOVD        AX, X8
	VPBROADCASTD X8, Y8
	VPXOR        Y0, Y0, Y0

loop:
	VMOVDQU (SI), Y4
	VPSUBD  Y8, Y4, Y4
	VMOVDQU Y4, (SI)
	UNION(Y4, Y0)
	ADDQ    $32, SI
	SUBQ    $8, CX
	JNZ     loop
	FOLD32(UNION, Y0)
	VMOVD   X0, AX
	MOVL    AX, ret+24(FP)
	VZEROUPPER
	RET

TEXT ·rebase64(SB), NOSPLIT, $0-32
	MOVQ         values+0(FP), SI
	MOVQ         n+8(FP), CX
	VPBROADCASTQ base+16(FP), Y8
	VPXOR        Y0, Y0, Y0

loop:
	VMOVDQU (SI), Y4
	VMOVDQU 32(SI), Y5
	VPSUBQ  Y8, Y4, Y4
	VPSUBQ  Y8, Y5, Y5
	VMOVDQU Y4, (SI)
	VMOVDQU Y5, 32(SI)
	UNION(Y5, Y4)
	UNION(Y4, Y0)
	ADDQ    $64, SI
	SUBQ    $8, CX
	JNZ     loop
	FOLD64(UNION, Y0)
	VMOVQ   X0, ret+24(FP)
	VZEROUPPER
	RET

// The prefix sums total a vector on its own, so that only the addition to the
// running sum in Y0 links one step to the next.
TEXT ·prefixSum32(SB), NOSPLIT, $0-24
	MOVQ         values+0(FP), SI
	MOVQ         n+8(FP), CX
	MOVL         start+16(FP), AX
	MOVL         step+20(FP), BX
	VMOVD        AX, X0
	VMOVD        BX, X8
	VPBROADCASTD X0, Y0
	VPBROADCASTD X8, Y8

loop:
	VPADDD     (SI), Y8, Y1
	VPSLLDQ    $4, Y1, Y2
	VPADDD     Y2, Y1, Y1
	VPSLLDQ    $8, Y1, Y2
	VPADDD     Y2, Y1, Y1
	VPSHUFD    $0xFF, Y1, Y2     // each half's total
	VPERM2I128 $0x08, Y2, Y2, Y3 // the low total, in the high half only
	VPERM2I128 $0x01, Y2, Y2, Y4 // the totals, swapped
	VPADDD     Y3, Y1, Y1
	VPADDD     Y4, Y2, Y2
	VPADDD     Y0, Y1, Y1
	VPADDD     Y2, Y0, Y0
	VMOVDQU    Y1, (SI)
	ADDQ       $32, SI
	SUBQ       $8, CX
	JNZ        loop
	VZEROUPPER
	RET

TEXT ·prefixSum64(SB), NOSPLIT, $0-32
	MOVQ         values+0(FP), SI
	MOVQ         n+8(FP), CX
	VPBROADCASTQ start+16(FP), Y0
	VPBROADCASTQ step+24(FP), Y8

loop:
	VPADDQ     (SI), Y8, Y1
	VPSLLDQ    $8, Y1, Y2
	VPADDQ     Y2, Y1, Y1
	VPSHUFD    $0xEE, Y1, Y2
	VPERM2I128 $0x08, Y2, Y2, Y3
	VPERM2I128 $0x01, Y2, Y2, Y4
	VPADDQ     Y3, Y1, Y1
	VPADDQ     Y4, Y2, Y2
	VPADDQ     Y0, Y1, Y1
	VPADDQ     Y2, Y0, Y0
	VMOVDQU    Y1, (SI)
	ADDQ       $32, SI
	SUBQ       $4, CX
	JNZ        loop
	VZEROUPPER
	RET
