//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// packTiny32 narrows the values to bytes, and extracts the bits of eight at a time.
TEXT ·packTiny32(SB), NOSPLIT, $0-40
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	MOVQ width+24(FP), DX
	MOVQ bitsInBytes+32(FP), R8

loop:
	VMOVDQU32 (SI), Z0
	VPMOVDB   Z0, X0
	VMOVQ     X0, AX
	VPEXTRQ   $1, X0, BX
	PEXTQ     R8, AX, AX
	PEXTQ     R8, BX, BX
	MOVL      AX, (DI)
	MOVL      BX, (DI)(DX*1)
	LEAQ      (DI)(DX*2), DI
	ADDQ      $64, SI
	SUBQ      $16, CX
	JNZ       loop
	VZEROUPPER
	RET

#define LOAD_PLAN \
	VMOVDQU64 widePlan_shifts(AX), Z4;       \
	VMOVDQU64 widePlan_sources(AX), Z5;      \
	VMOVDQU64 (widePlan_sources+64)(AX), Z6; \
	KMOVQ     widePlan_filled(AX), K1;       \
	KMOVQ     (widePlan_filled+8)(AX), K2

// STORE_FIELDS packs the lanes of Z0 at DI.
#define STORE_FIELDS \
	VPSLLVQ   Z4, Z0, Z0;     \
	VPERMB.Z  Z0, Z5, K1, Z1; \
	VPERMB.Z  Z0, Z6, K2, Z2; \
	VPORQ     Z1, Z2, Z0;     \
	VMOVDQU64 Z0, (DI)

// packWide32 joins neighbouring values, which leaves eight fields of twice the width.
TEXT ·packWide32(SB), NOSPLIT, $0-40
	MOVQ         dst+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         n+16(FP), CX
	MOVQ         width+24(FP), DX
	MOVQ         plan+32(FP), AX
	LOAD_PLAN
	VPBROADCASTQ DX, Z7
	MOVL         $0xFFFFFFFF, AX
	VPBROADCASTQ AX, Z8

loop:
	VMOVDQU64 (SI), Z0
	VPSRLQ    $32, Z0, Z1
	VPANDQ    Z8, Z0, Z0
	VPSLLVQ   Z7, Z1, Z1
	VPORQ     Z1, Z0, Z0
	STORE_FIELDS
	LEAQ      (DI)(DX*2), DI
	ADDQ      $64, SI
	SUBQ      $16, CX
	JNZ       loop
	VZEROUPPER
	RET

TEXT ·packWide64(SB), NOSPLIT, $0-40
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	MOVQ width+24(FP), DX
	MOVQ plan+32(FP), AX
	LOAD_PLAN

loop:
	VMOVDQU64 (SI), Z0
	STORE_FIELDS
	ADDQ      DX, DI
	ADDQ      $64, SI
	SUBQ      $8, CX
	JNZ       loop
	VZEROUPPER
	RET
