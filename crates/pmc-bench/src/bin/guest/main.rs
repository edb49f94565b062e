//! `guest NAME`: one operation's cost in ticks of the TSC, or on arm64 in nanoseconds, on
//! whichever `hwpmc` is loaded.

#[cfg(target_os = "freebsd")]
mod loops;
#[cfg(target_os = "freebsd")]
mod stock;

fn main() -> Result<(), String> {
    #[cfg(target_os = "freebsd")]
    return loops::measure(&std::env::args().nth(1).unwrap_or_default())
        .map(|ticks| println!("ticks: {ticks:.2}"));
    #[cfg(not(target_os = "freebsd"))]
    Err("it runs in a FreeBSD guest: use `cargo xtask bench`".into())
}
