// A guess has three passes over its strip. Vectors find the first slots, plain loads fetch what those
// hold, and vectors compare that. AMD's processors take longer to gather a vector than to load its lanes.
//
// Throughout, R8 is the table, DI the ids, CX their number and BX a position. In the last pass, DX is the
// count of those missed.

#define FIRST_SLOTS (table_vectorScratch+vectorScratch_firstSlots)
#define WANTED (table_vectorScratch+vectorScratch_wanted)
#define FOUND (table_vectorScratch+vectorScratch_found)

#define STEP(n, loop) \
	ADDQ n, BX;  \
	CMPQ BX, CX; \
	JB   loop

// ENTRY sets AX to what the first slot of position BX+k holds, and stores that as its id, which is one too high.
#define ENTRY(k) \
	MOVL    (FIRST_SLOTS+4*k)(R8)(BX*4), AX; \
	MOVWLZX (R9)(AX*2), AX;                  \
	MOVL    AX, (4*k)(DI)(BX*4)

#define FETCH32(k) ENTRY(k); MOVL (R10)(AX*4), AX; MOVL AX, (FOUND+4*k)(R8)(BX*4)
#define FETCH64(k) ENTRY(k); MOVQ (R10)(AX*8), AX; MOVQ AX, (FOUND+8*k)(R8)(BX*8)
#define FETCH_KEY(k) ENTRY(k); ADDL AX, AX; VMOVDQU (R10)(AX*8), X0; VMOVDQU X0, (FOUND+16*k)(R12)
#define EIGHT(F) F(0); F(1); F(2); F(3); F(4); F(5); F(6); F(7)
