#include "textflag.h"

// func interceptClock() bool
TEXT ·interceptClock(SB), NOSPLIT, $0-1
	MOVQ  runtime·vdsoClockgettimeSym(SB), AX
	TESTQ AX, AX
	SETNE ret+0(FP)
	JEQ   done
	MOVQ  AX, ·trueClock(SB)
	LEAQ  skewedClock<>(SB), AX
	MOVQ  AX, runtime·vdsoClockgettimeSym(SB)

done:
	RET

// This is called as C is, with the clock's id in DI and the timespec to fill in SI. CLOCK_REALTIME is 0.
TEXT skewedClock<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ  ·trueClock(SB), AX
	TESTL DI, DI
	JEQ   wall
	JMP   AX

wall:
	PUSHQ SI
	CALL  AX
	POPQ  SI
	MOVQ  ·skew(SB), CX
	ADDQ  CX, (SI)
	RET
