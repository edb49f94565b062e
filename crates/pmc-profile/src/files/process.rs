//! What each system tells of a running process.

use std::fs::File;

/// Its effective user, and its pid as it knows it itself.
#[cfg(target_os = "linux")]
pub(super) fn identity(pid: i32) -> Option<(u32, i32)> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let numbers =
        |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::split_whitespace);
    let own = numbers("NSpid:").and_then(|mut all| all.next_back()?.parse().ok());
    Some((numbers("Uid:")?.nth(1)?.parse().ok()?, own.unwrap_or(pid)))
}

/// Its effective user, and its pid as it knows it itself.
#[cfg(target_os = "freebsd")]
pub(super) fn identity(pid: i32) -> Option<(u32, i32)> {
    let (name, mut size) = (
        [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid],
        size_of::<libc::kinfo_proc>(),
    );
    // SAFETY: all zeros is a valid `kinfo_proc`, and the call writes at most `size` bytes.
    unsafe {
        let mut info: libc::kinfo_proc = std::mem::zeroed();
        let result = libc::sysctl(
            name.as_ptr(),
            4,
            (&raw mut info).cast(),
            &raw mut size,
            std::ptr::null(),
            0,
        );
        (result == 0).then_some((info.ki_uid, pid))
    }
}

/// A copy of our own vDSO, which every 64-bit process on this kernel shares.
#[cfg(target_os = "linux")]
pub(super) fn vdso() -> Option<File> {
    use std::io::Write;

    // SAFETY: the kernel maps a whole ELF file there for good, which ends with its section headers.
    let image = unsafe {
        let header =
            (libc::getauxval(libc::AT_SYSINFO_EHDR) as *const libc::Elf64_Ehdr).as_ref()?;
        let length =
            header.e_shoff as usize + usize::from(header.e_shnum) * usize::from(header.e_shentsize);
        std::slice::from_raw_parts(libc::getauxval(libc::AT_SYSINFO_EHDR) as *const u8, length)
    };
    let mut file = File::from(
        nix::sys::memfd::memfd_create(c"vdso", nix::sys::memfd::MFdFlags::MFD_CLOEXEC).ok()?,
    );
    file.write_all(image).ok().map(|()| file)
}

/// FreeBSD's has only the trampoline for signals.
#[cfg(target_os = "freebsd")]
pub(super) fn vdso() -> Option<File> {
    None
}
