//! `guest NAME`: one operation's cost in ticks of the TSC, on whichever `hwpmc` is loaded.

#[cfg(all(target_os = "freebsd", target_arch = "x86_64"))]
mod loops;
#[cfg(all(target_os = "freebsd", target_arch = "x86_64"))]
mod stock;

fn main() -> Result<(), String> {
    #[cfg(all(target_os = "freebsd", target_arch = "x86_64"))]
    return loops::measure(&std::env::args().nth(1).unwrap_or_default())
        .map(|ticks| println!("ticks: {ticks:.2}"));
    #[cfg(not(all(target_os = "freebsd", target_arch = "x86_64")))]
    Err("it runs in a FreeBSD guest: use `cargo xtask bench`".into())
}
