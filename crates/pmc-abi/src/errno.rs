//! FreeBSD's error numbers, whatever the host's are.

/// An error number as FreeBSD defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

#[allow(missing_docs, reason = "the names are those of intro(2)")]
impl Errno {
    pub const EPERM: Self = Self(1);
    pub const ESRCH: Self = Self(3);
    pub const ENXIO: Self = Self(6);
    pub const ENOMEM: Self = Self(12);
    pub const EFAULT: Self = Self(14);
    pub const EBUSY: Self = Self(16);
    pub const EEXIST: Self = Self(17);
    pub const EINVAL: Self = Self(22);
    pub const EAGAIN: Self = Self(35);
    pub const EOPNOTSUPP: Self = Self(45);
    pub const EPROGMISMATCH: Self = Self(75);
    pub const ENOSYS: Self = Self(78);
    pub const EDOOFUS: Self = Self(88);
    pub const ECAPMODE: Self = Self(94);
}
