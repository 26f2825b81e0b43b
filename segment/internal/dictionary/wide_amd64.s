//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "passes_amd64.h"

// The kernels for AVX-512, which take sixteen values at a time.

#define NOT_EQUAL $4
#define LESS $1
#define NOT_LESS $5
#define GREATER $6

#define BROADCAST(value, z) \
	MOVQ         value, AX; \
	VPBROADCASTQ AX, z

#define BEGIN_HASHING \
	VPBROADCASTQ table_shift(R8), Z8; \
	BROADCAST($const_golden, Z9);     \
	XORL         BX, BX

// STORE_SLOTS takes eight hashes in Z1, but for their last factor.
#define STORE_SLOTS \
	VPMULLQ Z9, Z1, Z1; \
	VPSRLVQ Z8, Z1, Z1; \
	VPMOVQD Z1, Y1;     \
	VMOVDQU Y1, FIRST_SLOTS(R8)(BX*4)

#define BEGIN_COMPARING \
	BROADCAST($-1, Z11);              \
	BROADCAST($0x1000000010, Z12);    \
	VMOVDQU32 ·allPositions(SB), Z13; \
	XORL      BX, BX;                 \
	XORL      DX, DX

#define LOWER_IDS \
	VPADDD    (DI)(BX*4), Z11, Z0; \
	VMOVDQU32 Z0, (DI)(BX*4)

// MISS notes the positions of the group that are in K1.
#define MISS \
	VPCOMPRESSD.Z Z13, K1, Z0;                \
	VMOVDQU32     Z0, table_missed(R8)(DX*4); \
	KMOVW         K1, AX;                     \
	POPCNTL       AX, AX;                     \
	ADDQ          AX, DX;                     \
	VPADDD        Z12, Z13, Z13

TEXT ·subtract32Wide(SB), NOSPLIT, $0-64
	MOVQ         t+0(FP), R8
	MOVQ         ids_base+8(FP), DI
	MOVQ         ids_len+16(FP), CX
	MOVQ         src+32(FP), SI
	MOVQ         low+40(FP), AX
	VPBROADCASTD AX, Z8
	MOVQ         spanned+48(FP), AX
	VPBROADCASTD AX, Z9
	BEGIN_COMPARING

loop:
	VMOVDQU32 (SI)(BX*4), Z1
	VPSUBD    Z8, Z1, Z1
	VMOVDQU32 Z1, (DI)(BX*4)
	VPCMPUD   NOT_LESS, Z9, Z1, K1
	MISS
	STEP($16, loop)

	MOVQ DX, missed+56(FP)
	VZEROUPPER
	RET

TEXT ·subtract64Wide(SB), NOSPLIT, $0-64
	MOVQ         t+0(FP), R8
	MOVQ         ids_base+8(FP), DI
	MOVQ         ids_len+16(FP), CX
	MOVQ         src+32(FP), SI
	VPBROADCASTQ low+40(FP), Z8
	VPBROADCASTQ spanned+48(FP), Z9
	BEGIN_COMPARING

loop:
	VMOVDQU64 (SI)(BX*8), Z1
	VMOVDQU64 64(SI)(BX*8), Z2
	VPSUBQ    Z8, Z1, Z1
	VPSUBQ    Z8, Z2, Z2
	VPMOVQD   Z1, (DI)(BX*4)
	VPMOVQD   Z2, 32(DI)(BX*4)
	VPCMPUQ   NOT_LESS, Z9, Z1, K1
	VPCMPUQ   NOT_LESS, Z9, Z2, K2
	KUNPCKBW  K1, K2, K1
	MISS
	STEP($16, loop)

	MOVQ DX, missed+56(FP)
	VZEROUPPER
	RET

TEXT ·guess32Wide(SB), NOSPLIT, $0-56
	MOVQ t+0(FP), R8
	MOVQ ids_base+8(FP), DI
	MOVQ ids_len+16(FP), CX
	MOVQ src+32(FP), SI
	MOVQ values+40(FP), R10
	MOVQ table_slots(R8), R9
	BEGIN_HASHING

hash:
	VPMOVSXDQ (SI)(BX*4), Z1
	STORE_SLOTS
	STEP($8, hash)

	XORL BX, BX

fetch:
	EIGHT(FETCH32)
	STEP($8, fetch)

	BEGIN_COMPARING

compare:
	VMOVDQU32 (SI)(BX*4), Z1
	VPCMPD    NOT_EQUAL, FOUND(R8)(BX*4), Z1, K1
	LOWER_IDS
	MISS
	STEP($16, compare)

	MOVQ DX, missed+48(FP)
	VZEROUPPER
	RET

TEXT ·guess64Wide(SB), NOSPLIT, $0-56
	MOVQ t+0(FP), R8
	MOVQ ids_base+8(FP), DI
	MOVQ ids_len+16(FP), CX
	MOVQ src+32(FP), SI
	MOVQ values+40(FP), R10
	MOVQ table_slots(R8), R9
	BEGIN_HASHING

hash:
	VMOVDQU64 (SI)(BX*8), Z1
	STORE_SLOTS
	STEP($8, hash)

	XORL BX, BX

fetch:
	EIGHT(FETCH64)
	STEP($8, fetch)

	BEGIN_COMPARING

compare:
	VMOVDQU64 (SI)(BX*8), Z1
	VMOVDQU64 64(SI)(BX*8), Z2
	VPCMPQ    NOT_EQUAL, FOUND(R8)(BX*8), Z1, K1
	VPCMPQ    NOT_EQUAL, (FOUND+64)(R8)(BX*8), Z2, K2
	KUNPCKBW  K1, K2, K1
	LOWER_IDS
	MISS
	STEP($16, compare)

	MOVQ DX, missed+48(FP)
	VZEROUPPER
	RET

DATA evenLanes<>+0(SB)/8, $0x0E0C0A0806040200
GLOBL evenLanes<>(SB), RODATA|NOPTR, $8

// COMPARE_KEYS sets k to those of the eight keys at offset(R12) that were not found.
#define COMPARE_KEYS(offset, k) \
	VMOVDQU64 (FOUND+offset)(R12), Z1;                   \
	VMOVDQA64 Z1, Z2;                                    \
	VPERMT2Q  (FOUND+offset+64)(R12), Z16, Z1;           \
	VPERMT2Q  (FOUND+offset+64)(R12), Z17, Z2;           \
	VPXORQ    (WANTED+offset)(R12), Z1, Z1;              \
	VPXORQ    (WANTED+offset+64)(R12), Z2, Z2;           \
	VPORQ     Z1, Z2, Z1;                                \
	VPTESTMQ  Z1, Z1, k

// Eight short strings lie within two vectors, so one permutation of bytes gives the low words of their
// keys, and another the high ones. A string that is long, or ends past those vectors, gets a key
// that nothing has.
TEXT ·guessStringsWide(SB), NOSPLIT, $0-64
	MOVQ t+0(FP), R8
	MOVQ ids_base+8(FP), DI
	MOVQ ids_len+16(FP), CX
	MOVQ offsets+32(FP), R11
	MOVQ data+40(FP), SI
	MOVQ keys+48(FP), R10
	MOVQ table_slots(R8), R9
	MOVQ R8, R12 // moves on by a key for each position
	BEGIN_HASHING
	BROADCAST($const_silver, Z16)
	BROADCAST($0x0706050403020100, Z17) // the places of the bytes of a low word
	BROADCAST($0x0F0E0D0C0B0A0908, Z18) // and of a high one
	BROADCAST($0x0101010101010101, Z19) // a factor that repeats a byte
	BROADCAST($const_maxShort, Z20)
	BROADCAST($const_halfGroupBytes, Z21)

hash:
	MOVL         (R11)(BX*4), AX
	PREFETCHT0   2048(SI)(AX*1)
	PREFETCHT0   2112(SI)(AX*1)
	PREFETCHT0   1024(R11)(BX*4)
	VMOVDQU64    (SI)(AX*1), Z14
	VMOVDQU64    64(SI)(AX*1), Z15
	VPBROADCASTQ AX, Z0
	VPMOVZXDQ    (R11)(BX*4), Z4
	VPMOVZXDQ    4(R11)(BX*4), Z5
	VPSUBQ       Z0, Z4, Z4          // the starts
	VPSUBQ       Z0, Z5, Z5
	VPCMPUQ      GREATER, Z21, Z5, K2
	VPSUBQ       Z4, Z5, Z5          // the lengths
	VPCMPUQ      GREATER, Z20, Z5, K3
	KORB         K2, K3, K3

	VPMULLQ    Z19, Z4, Z4
	VPMULLQ    Z19, Z5, Z0
	VPCMPUB    LESS, Z0, Z17, K1
	VPCMPUB    LESS, Z0, Z18, K2
	VPADDB     Z17, Z4, Z6
	VPADDB     Z18, Z4, Z7
	VPERMI2B.Z Z15, Z14, K1, Z6
	VPERMI2B.Z Z15, Z14, K2, Z7
	VMOVDQA64  Z21, K3, Z5           // too long for any key, and no tag
	VPSLLQ     $56, Z5, Z5
	VPORQ      Z5, Z7, Z7
	VMOVDQU64  Z6, WANTED(R12)
	VMOVDQU64  Z7, (WANTED+64)(R12)
	ADDQ       $128, R12

	VPMULLQ Z9, Z6, Z0
	VPMULLQ Z16, Z7, Z1
	VPADDQ  Z0, Z1, Z1
	VPSRLQ  $32, Z1, Z0
	VPXORQ  Z0, Z1, Z1
	STORE_SLOTS
	STEP($8, hash)

	MOVQ R8, R12
	XORL BX, BX

fetch:
	EIGHT(FETCH_KEY)
	ADDQ $128, R12
	STEP($8, fetch)

	BEGIN_COMPARING
	MOVQ      R8, R12
	VPMOVZXBQ evenLanes<>(SB), Z16
	VPSUBQ    Z11, Z16, Z17

compare:
	COMPARE_KEYS(0, K1)
	COMPARE_KEYS(128, K2)
	KUNPCKBW K1, K2, K1
	LOWER_IDS
	MISS
	ADDQ     $256, R12
	STEP($16, compare)

	MOVQ DX, missed+56(FP)
	VZEROUPPER
	RET
