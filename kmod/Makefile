# Builds hwpmc.ko on FreeBSD. It needs the kernel's sources (SYSDIR), and cargo with rust-src.

.PATH: ${.CURDIR}/shim ${.CURDIR}/shim/${MACHINE}

KMOD=	hwpmc
SHIM!=	echo ${.CURDIR}/shim/*.c ${.CURDIR}/shim/${MACHINE}/*.c
SRCS=	${SHIM:T} bus_if.h device_if.h vnode_if.h
CFLAGS+=	-I${.CURDIR}/shim
OBJS=	driver.o
CARGO?=	cargo

TARGET.amd64=	x86_64-unknown-none
TARGET.arm64=	aarch64-unknown-none-softfloat

CLEANDIRS=	cargo

# Cargo knows when there is nothing to do.
driver.o: .PHONY
	env RUSTC_BOOTSTRAP=1 ${CARGO} rustc --manifest-path ${.CURDIR}/Cargo.toml \
	    --config ${.CURDIR}/kernel.toml --target-dir ${.OBJDIR}/cargo --profile kernel \
	    --target ${TARGET.${MACHINE}} --crate-type staticlib -- --emit obj=${.OBJDIR}/cargo/driver.o
	cp ${.OBJDIR}/cargo/driver.o ${.TARGET}

.include <bsd.kmod.mk>
