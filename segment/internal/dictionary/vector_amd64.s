//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "passes_amd64.h"

// The kernels for AVX2, which take eight values at a time.

#define BROADCAST(value, x, y) \
	MOVQ         value, AX; \
	VMOVQ        AX, x;     \
	VPBROADCASTQ x, y

// LOW_HALVES sets out to the low halves of the words of a and then b, and HIGH_HALVES to the high ones.
#define LOW_HALVES(a, b, out) VSHUFPS $0x88, b, a, out; VPERMQ $0xD8, out, out
#define HIGH_HALVES(a, b, out) VSHUFPS $0xDD, b, a, out; VPERMQ $0xD8, out, out

// AVX2 multiplies only halves of words. So a factor takes two vectors, one for each half: Y9 and Y10 are golden.
#define BEGIN_HASHING \
	VMOVQ  table_shift(R8), X8;       \
	BROADCAST($const_golden, X9, Y9); \
	VPSRLQ $32, Y9, Y10;              \
	XORL   BX, BX

// MULTIPLY multiplies the words of y by a factor. It overwrites Y0 and Y7.
#define MULTIPLY(y, factorLow, factorHigh) \
	VPSRLQ   $32, y, Y0;        \
	VPMULUDQ factorLow, Y0, Y0; \
	VPMULUDQ factorHigh, y, Y7; \
	VPMULUDQ factorLow, y, y;   \
	VPADDQ   Y7, Y0, Y0;        \
	VPSLLQ   $32, Y0, Y0;       \
	VPADDQ   Y0, y, y

// STORE_SLOTS takes eight hashes in Y1 and Y2, but for their last factor.
#define STORE_SLOTS \
	MULTIPLY(Y1, Y9, Y10);  \
	MULTIPLY(Y2, Y9, Y10);  \
	VPSRLQ  X8, Y1, Y1;     \
	VPSRLQ  X8, Y2, Y2;     \
	LOW_HALVES(Y1, Y2, Y1); \
	VMOVDQU Y1, FIRST_SLOTS(R8)(BX*4)

// Y13 is BX in every lane.
#define BEGIN_COMPARING \
	LEAQ     ·clearBits(SB), R13;       \
	VPCMPEQD Y11, Y11, Y11;             \
	BROADCAST($0x800000008, X12, Y12);  \
	VPXOR    Y13, Y13, Y13;             \
	XORL     BX, BX;                    \
	XORL     DX, DX

#define LOWER_IDS \
	VPADDD  (DI)(BX*4), Y11, Y0; \
	VMOVDQU Y0, (DI)(BX*4)

// MISS notes the positions of the eight whose lanes of Y1 are zero.
#define MISS \
	VMOVMSKPS Y1, AX;                     \
	VPMOVZXBD (R13)(AX*8), Y0;            \
	VPADDD    Y13, Y0, Y0;                \
	VMOVDQU   Y0, table_missed(R8)(DX*4); \
	XORL      $0xFF, AX;                  \
	POPCNTL   AX, AX;                     \
	ADDQ      AX, DX;                     \
	VPADDD    Y12, Y13, Y13

// BEGIN_SUBTRACTING takes the length of the span in AX, and leaves its last id in Y9.
#define BEGIN_SUBTRACTING \
	DECL         AX;     \
	VMOVD        AX, X9; \
	VPBROADCASTD X9, Y9; \
	BEGIN_COMPARING

// STORE_IDS stores Y1 as ids, and then sets the lanes of those that are in the span.
#define STORE_IDS \
	VMOVDQU  Y1, (DI)(BX*4); \
	VPMINUD  Y9, Y1, Y0;     \
	VPCMPEQD Y0, Y1, Y1

TEXT ·subtract32(SB), NOSPLIT, $0-64
	MOVQ         t+0(FP), R8
	MOVQ         ids_base+8(FP), DI
	MOVQ         ids_len+16(FP), CX
	MOVQ         src+32(FP), SI
	VMOVQ        low+40(FP), X8
	VPBROADCASTD X8, Y8
	MOVQ         spanned+48(FP), AX
	BEGIN_SUBTRACTING

loop:
	VMOVDQU (SI)(BX*4), Y1
	VPSUBD  Y8, Y1, Y1
	STORE_IDS
	MISS
	STEP($8, loop)

	MOVQ DX, missed+56(FP)
	VZEROUPPER
	RET

TEXT ·subtract64(SB), NOSPLIT, $0-64
	MOVQ         t+0(FP), R8
	MOVQ         ids_base+8(FP), DI
	MOVQ         ids_len+16(FP), CX
	MOVQ         src+32(FP), SI
	VPBROADCASTQ low+40(FP), Y8
	MOVQ         spanned+48(FP), AX
	BEGIN_SUBTRACTING
	VPXOR        Y10, Y10, Y10

loop:
	VMOVDQU  (SI)(BX*8), Y2
	VMOVDQU  32(SI)(BX*8), Y3
	VPSUBQ   Y8, Y2, Y2
	VPSUBQ   Y8, Y3, Y3
	LOW_HALVES(Y2, Y3, Y1)
	HIGH_HALVES(Y2, Y3, Y2)
	STORE_IDS
	VPCMPEQD Y10, Y2, Y2
	VPAND    Y2, Y1, Y1
	MISS
	STEP($8, loop)

	MOVQ DX, missed+56(FP)
	VZEROUPPER
	RET

TEXT ·guess32(SB), NOSPLIT, $0-56
	MOVQ t+0(FP), R8
	MOVQ ids_base+8(FP), DI
	MOVQ ids_len+16(FP), CX
	MOVQ src+32(FP), SI
	MOVQ values+40(FP), R10
	MOVQ table_slots(R8), R9
	BEGIN_HASHING

hash:
	VPMOVSXDQ (SI)(BX*4), Y1
	VPMOVSXDQ 16(SI)(BX*4), Y2
	STORE_SLOTS
	STEP($8, hash)

	XORL BX, BX

fetch:
	EIGHT(FETCH32)
	STEP($8, fetch)

	BEGIN_COMPARING

compare:
	VMOVDQU  (SI)(BX*4), Y1
	VPCMPEQD FOUND(R8)(BX*4), Y1, Y1
	LOWER_IDS
	MISS
	STEP($8, compare)

	MOVQ DX, missed+48(FP)
	VZEROUPPER
	RET

TEXT ·guess64(SB), NOSPLIT, $0-56
	MOVQ t+0(FP), R8
	MOVQ ids_base+8(FP), DI
	MOVQ ids_len+16(FP), CX
	MOVQ src+32(FP), SI
	MOVQ values+40(FP), R10
	MOVQ table_slots(R8), R9
	BEGIN_HASHING

hash:
	VMOVDQU (SI)(BX*8), Y1
	VMOVDQU 32(SI)(BX*8), Y2
	STORE_SLOTS
	STEP($8, hash)

	XORL BX, BX

fetch:
	EIGHT(FETCH64)
	STEP($8, fetch)

	BEGIN_COMPARING

compare:
	VMOVDQU  (SI)(BX*8), Y1
	VMOVDQU  32(SI)(BX*8), Y2
	VPCMPEQQ FOUND(R8)(BX*8), Y1, Y1
	VPCMPEQQ (FOUND+32)(R8)(BX*8), Y2, Y2
	LOW_HALVES(Y1, Y2, Y1)
	LOWER_IDS
	MISS
	STEP($8, compare)

	MOVQ DX, missed+48(FP)
	VZEROUPPER
	RET

// SPLIT_KEYS loads 16 bytes from each of four places. It leaves their low words in y, and their high ones in Y3.
#define SPLIT_KEYS(a, b, c, d, y) \
	VMOVDQU     a, X3;         \
	VMOVDQU     b, X4;         \
	VINSERTI128 $1, c, Y3, Y3; \
	VINSERTI128 $1, d, Y4, Y4; \
	VPUNPCKLQDQ Y4, Y3, y;     \
	VPUNPCKHQDQ Y4, Y3, Y3

// LOAD_STRINGS is SPLIT_KEYS for the four strings from position BX+k on. It leaves their lengths in Y4,
// but no more than Y13.
#define LOAD_STRINGS(k, y) \
	MOVL      (4*k)(R11)(BX*4), AX;                                  \
	MOVL      (4*k+4)(R11)(BX*4), DX;                                \
	MOVL      (4*k+8)(R11)(BX*4), R13;                               \
	MOVL      (4*k+12)(R11)(BX*4), R14;                              \
	SPLIT_KEYS((SI)(AX*1), (SI)(DX*1), (SI)(R13*1), (SI)(R14*1), y); \
	VMOVDQU   (4*k+4)(R11)(BX*4), X4;                                \
	VPSUBD    (4*k)(R11)(BX*4), X4, X4;                              \
	VPMOVZXDQ X4, Y4;                                                \
	VPMINUD   Y13, Y4, Y4

// MAKE_KEYS clears the bytes after each string, and adds its length. It relies on a shift by 64 or more,
// or by less than 0, leaving nothing.
#define MAKE_KEYS(y) \
	VPSLLQ  $3, Y4, Y5;  \
	VPSLLVQ Y5, Y14, Y0; \
	VPANDN  y, Y0, y;    \
	VPSUBQ  Y5, Y6, Y5;  \
	VPSRLVQ Y5, Y15, Y0; \
	VPAND   Y0, Y3, Y3;  \
	VPSLLQ  $56, Y4, Y4; \
	VPOR    Y4, Y3, Y3

// HASH_STRINGS stores the keys of four strings, and leaves their hashes in y, but for the last factor.
#define HASH_STRINGS(k, y) \
	LOAD_STRINGS(k, y);                \
	MAKE_KEYS(y);                      \
	VMOVDQU y, (WANTED+16*k)(R12);     \
	VMOVDQU Y3, (WANTED+16*k+32)(R12); \
	MULTIPLY(y, Y9, Y10);              \
	MULTIPLY(Y3, Y11, Y12);            \
	VPADDQ  Y3, y, y;                  \
	VPSRLQ  $32, y, Y0;                \
	VPXOR   Y0, y, y

#define FOUND_KEY(k) (FOUND+16*(k))(R12)

// COMPARE_KEYS sets the words of y for those of four keys that were found.
#define COMPARE_KEYS(k, y) \
	SPLIT_KEYS(FOUND_KEY(k), FOUND_KEY(k+1), FOUND_KEY(k+2), FOUND_KEY(k+3), y); \
	VPCMPEQQ (WANTED+16*k)(R12), y, y;                                           \
	VPCMPEQQ (WANTED+16*k+32)(R12), Y3, Y3;                                      \
	VPAND    Y3, y, y

// A long string counts as one of maxShort+1 bytes, which is a length that no key has.
TEXT ·guessStrings(SB), NOSPLIT, $0-64
	MOVQ     t+0(FP), R8
	MOVQ     ids_base+8(FP), DI
	MOVQ     ids_len+16(FP), CX
	MOVQ     offsets+32(FP), R11
	MOVQ     data+40(FP), SI
	MOVQ     keys+48(FP), R10
	MOVQ     table_slots(R8), R9
	MOVQ     R8, R12 // moves on by a key for each position
	BEGIN_HASHING
	BROADCAST($const_silver, X11, Y11)
	VPSRLQ   $32, Y11, Y12
	BROADCAST($(const_maxShort+1), X13, Y13)
	BROADCAST($(8*const_maxShort), X6, Y6)
	VPCMPEQQ Y14, Y14, Y14
	VPSRLQ   $8, Y14, Y15 // all of a high word but its tag

hash:
	HASH_STRINGS(0, Y1)
	HASH_STRINGS(4, Y2)
	PREFETCHT0 2048(SI)(AX*1)
	PREFETCHT0 2112(SI)(AX*1)
	PREFETCHT0 1024(R11)(BX*4)
	STORE_SLOTS
	ADDQ       $128, R12
	STEP($8, hash)

	MOVQ R8, R12
	XORL BX, BX

fetch:
	EIGHT(FETCH_KEY)
	ADDQ $128, R12
	STEP($8, fetch)

	BEGIN_COMPARING
	MOVQ R8, R12

compare:
	COMPARE_KEYS(0, Y1)
	COMPARE_KEYS(4, Y2)
	LOW_HALVES(Y1, Y2, Y1)
	LOWER_IDS
	MISS
	ADDQ $128, R12
	STEP($8, compare)

	MOVQ DX, missed+56(FP)
	VZEROUPPER
	RET
