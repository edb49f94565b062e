//! Gives the shared library the name by which programs that were linked against FreeBSD's look for it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libpmc.so.5");
    // On Linux a log has a thread, whose code must outlast a dlclose(3).
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
