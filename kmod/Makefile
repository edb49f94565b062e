# Builds hwpmc.ko on FreeBSD. It needs the kernel's sources (SYSDIR), and cargo with rust-src.

.PATH: ${.CURDIR}/shim

KMOD=	hwpmc
SRCS=	mappings.c module.c page.c process.c services.c stack.c store.c writer.c vnode_if.h
OBJS=	driver.o
CARGO?=	cargo

CLEANDIRS=	cargo

# Cargo knows when there is nothing to do.
driver.o: .PHONY
	env RUSTC_BOOTSTRAP=1 ${CARGO} rustc --manifest-path ${.CURDIR}/Cargo.toml \
	    --config ${.CURDIR}/kernel.toml --target-dir ${.OBJDIR}/cargo --profile kernel \
	    --crate-type staticlib -- --emit obj=${.OBJDIR}/cargo/driver.o
	cp ${.OBJDIR}/cargo/driver.o ${.TARGET}

.include <bsd.kmod.mk>
