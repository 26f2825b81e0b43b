//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// DI is the text, R14 its size and SI the table. BX is the position at hand. R8 points to the last
// match, R9 and R10 are its start and end, and CX is the text less its distance.

#define TRY_LAST_DISTANCE \
	MOVL 2(DI)(BX*1), AX; \
	CMPL AX, 2(CX)(BX*1); \
	JEQ  repeated

// TRY enters position BX, and leaves the one that it replaces in R11.
#define TRY \
	MOVQ    (DI)(BX*1), AX;           \
	MOVL    AX, DX;                   \
	IMULQ   R13, AX;                  \
	SHRQ    $(64-const_slotBits), AX; \
	MOVWLZX (SI)(AX*2), R11;          \
	MOVW    BX, (SI)(AX*2);           \
	CMPL    DX, (DI)(R11*1);          \
	JEQ     hit;                      \
	INCQ    BX

// DIFFERING sets a bit of AX for each of the 32 bytes at offset(a) that differs from that at offset(b).
#define DIFFERING(offset, a, b) \
	VMOVDQU   offset(DI)(a*1), Y0;     \
	VPCMPEQB  offset(DI)(b*1), Y0, Y0; \
	VPMOVMSKB Y0, AX;                  \
	NOTL      AX

TEXT ·searchVector(SB), NOSPLIT, $0-16
	MOVQ f+0(FP), AX
	LEAQ (Finder_padded+const_Reach)(AX), DI
	LEAQ Finder_table(AX), SI
	LEAQ Finder_matches(AX), R8
	MOVQ Finder_size(AX), R14
	LEAQ -const_tail(R14), R12
	MOVQ $const_factor, R13
	XORL R9, R9
	XORL R10, R10
	LEAQ -1(DI), CX
	MOVL $1, BX
	JMP  more

	PCALIGN $64

row:
	TRY_LAST_DISTANCE
	TRY
	TRY
	TRY_LAST_DISTANCE
	TRY
	TRY
	LEAQ -const_tries(BX), AX
	SUBQ R10, AX
	SHRQ $const_skipShift, AX
	ADDQ AX, BX

more:
	CMPQ BX, R12
	JLT  row

	MOVQ f+0(FP), BX
	LEAQ Finder_matches(BX), BX
	MOVQ R8, AX
	SUBQ BX, AX
	XORL DX, DX
	MOVL $Match__size, CX
	DIVL CX
	MOVQ AX, count+8(FP)
	VZEROUPPER
	RET

repeated:
	ADDQ $2, BX
	LEAQ (CX)(BX*1), R11
	SUBQ DI, R11

hit:
	DIFFERING(0, BX, R11)
	TZCNTL AX, AX
	JCS    long
	LEAQ   (BX)(AX*1), DX // the end

extended:
	CMPQ    DX, R14
	CMOVQGT R14, DX
	DIFFERING(-32, BX, R11)
	LZCNTL  AX, AX
	CMPQ    AX, R11
	CMOVQGT R11, AX
	NEGQ    R11
	ADDQ    BX, R11 // the distance
	SUBQ    AX, BX  // the start

	// It follows the last match, unless it covers it.
	CMPQ    BX, R10
	CMOVQGT BX, R10
	LEAQ    Match__size(R8), CX
	CMPQ    BX, R9
	CMOVQGT R10, R9
	CMOVQGT CX, R8
	MOVQ    DX, R10
	MOVW    R9, Match_Start(R8)
	MOVW    R10, Match_End(R8)
	MOVW    R11, Match_Distance(R8)

	LEAQ  -2(DX), CX
	MOVQ  (DI)(CX*1), AX
	IMULQ R13, AX
	SHRQ  $(64-const_slotBits), AX
	MOVW  CX, (SI)(AX*2)
	MOVQ  DI, CX
	SUBQ  R11, CX
	MOVQ  DX, BX
	CMPQ  BX, R12
	JLT   row
	JMP   more

long:
	LEAQ const_Reach(BX), DX
	LEAQ const_Reach(R11), CX

longer:
	CMPQ   DX, R14
	JGE    extended
	DIFFERING(0, DX, CX)
	TZCNTL AX, AX
	LEAQ   (DX)(AX*1), DX
	LEAQ   (CX)(AX*1), CX
	JCS    longer
	JMP    extended
