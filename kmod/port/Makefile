# A port of the checkout that it is in. Cargo fetches the crates that Cargo.lock names.

PORTNAME=	hwpmc-rs
DISTVERSION=	0.1.0
CATEGORIES=	devel
DISTFILES=	# none

MAINTAINER=	ports@FreeBSD.org
COMMENT=	Exact performance counters: hwpmc.ko, libpmc, pmcstat and pmccontrol

LICENSE=	BSD2CLAUSE
LICENSE_FILE=	${WRKSRC}/LICENSE

ONLY_FOR_ARCHS=	aarch64 amd64

BUILD_DEPENDS=	rust>=1.95.0:lang/rust

USES=		kmod

MAKE_ENV+=	CARGO_HOME=${WRKDIR}/cargo

do-extract:
	${MKDIR} ${WRKSRC}
	${TAR} -C ${.CURDIR}/../.. --exclude ./.git --exclude ./target --exclude ./kmod/port -cf - . | \
		${TAR} -C ${WRKSRC} -xf -

do-build:
	${SETENV} ${MAKE_ENV} ${MAKE_CMD} -C ${WRKSRC}/kmod

do-install:
	${INSTALL_KLD} ${WRKSRC}/kmod/hwpmc.ko ${STAGEDIR}${KMODDIR}
	cd ${WRKSRC} && ${SETENV} ${MAKE_ENV} DESTDIR=${STAGEDIR} cargo xtask install --prefix ${PREFIX}

.include <bsd.port.mk>
