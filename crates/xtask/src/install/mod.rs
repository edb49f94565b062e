//! `cargo xtask install`: builds the tools and the C library for this machine, and installs them.

mod manual;

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use serde_json::Value;

use crate::c_library::{HEADERS, SONAME};
use crate::toolchain::run;

const TOOLS: [&str; 2] = ["pmcstat", "pmccontrol"];

/// Where the system's pkg-config looks, and what Rust's standard library needs when linked in.
const PKG_CONFIG: (&str, &str) = if cfg!(target_os = "freebsd") {
    (
        "libdata/pkgconfig",
        "-lexecinfo -lpthread -lm -lrt -lutil -lkvm -lmemstat -lprocstat -ldevstat",
    )
} else {
    ("lib/pkgconfig", "-lpthread -lm -lrt -lutil -ldl")
};

pub fn command() -> Command {
    let prefix = Arg::new("prefix").long("prefix").value_name("DIR").required(true);
    let debug = Arg::new("debug").long("debug").action(ArgAction::SetTrue);
    Command::new("install")
        .about("Install the tools, the C library, the manual pages and shell completions")
        .arg(
            prefix
                .value_parser(value_parser!(PathBuf))
                .help("Where to, under $DESTDIR if that is set"),
        )
        .arg(debug.help("Install an unoptimised build"))
}

/// The directory that the files go to.
struct Tree(PathBuf);

impl Tree {
    /// Puts a new file in an old one's place, which a running program can go on using.
    fn put(&self, name: &str, mode: u32, bytes: &[u8]) -> Result<()> {
        self.make(name, |path| {
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            file.write_all(bytes)?;
            file.as_file().set_permissions(Permissions::from_mode(mode))?;
            file.persist(path).map(drop).map_err(|failed| failed.error)
        })
    }

    fn copy(&self, name: &str, mode: u32, from: &Path) -> Result<()> {
        self.put(name, mode, &fs::read(from).with_context(|| from.display().to_string())?)
    }

    fn link(&self, name: &str, target: &str) -> Result<()> {
        self.make(name, |path| {
            let _ = fs::remove_file(path);
            symlink(target, path)
        })
    }

    fn make(&self, name: &str, create: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let path = self.0.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| create(&path)).with_context(
            || {
                format!(
                    "cannot write {}; choose a --prefix of your own, such as ~/.local",
                    path.display()
                )
            },
        )
    }
}

pub fn run_with(matches: &ArgMatches) -> Result<()> {
    let prefix: &PathBuf = matches.get_one("prefix").context("no prefix")?;
    ensure!(
        !prefix.starts_with("~"),
        "the shell left ~ as it is: write `--prefix ~/DIR`, with no ="
    );
    let prefix = std::path::absolute(prefix)?;
    let staging = env::var_os("DESTDIR").filter(|path| !path.is_empty()).unwrap_or("/".into());
    let tree = Tree(Path::new(&staging).join(prefix.strip_prefix("/")?));
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");

    // These need no build, so a prefix that cannot be written is refused at once.
    for name in HEADERS {
        tree.copy(
            &format!("include/{name}"),
            0o644,
            &root.join("crates/libpmc-c/include").join(name),
        )?;
    }
    let built = build(&root, matches.get_flag("debug"))?;
    tree.copy(&format!("lib/{SONAME}"), 0o755, &built.join("libpmc.so"))?;
    tree.link("lib/libpmc.so", SONAME)?;
    tree.copy("lib/libpmc.a", 0o644, &built.join("libpmc.a"))?;
    tree.put(&format!("{}/libpmc.pc", PKG_CONFIG.0), 0o644, pkg_config(&prefix)?.as_bytes())?;

    let pages = root.join("docs/man");
    tree.copy("share/man/man3/pmc.3", 0o644, &pages.join("pmc.3"))?;
    tree.link("share/man/man3/pmclog.3", "pmc.3")?;
    tree.copy("share/man/man4/hwpmc.4", 0o644, &pages.join("hwpmc.4"))?;
    for tool in TOOLS {
        tree.copy(&format!("bin/{tool}"), 0o755, &built.join(tool))?;
        for (name, text) in manual::files(tool, &built.join(tool), &pages)? {
            tree.put(&name, 0o644, &text)?;
        }
    }

    println!("installed pmcstat, pmccontrol, libpmc and their manuals in {}", tree.0.display());
    let (bin, path) = (prefix.join("bin"), env::var_os("PATH").unwrap_or_default());
    if !env::split_paths(&path).any(|directory| directory == bin) {
        println!("add {} to PATH", bin.display());
    }
    println!("for C, set PKG_CONFIG_PATH={}", prefix.join(PKG_CONFIG.0).display());
    Ok(())
}

/// Returns the directory that has what was built.
fn build(root: &Path, debug: bool) -> Result<PathBuf> {
    let mut cargo = process::Command::new(env!("CARGO"));
    cargo.current_dir(root).args(["build", "--message-format", "json-render-diagnostics"]);
    cargo.args(["--profile", if debug { "dev" } else { "release" }, "--package", "libpmc-c"]);
    cargo.args(TOOLS.iter().flat_map(|tool| ["--package", tool]));
    let directory = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some(Path::new(message["executable"].as_str()?).parent()?.to_owned())
    };
    run(&mut cargo, "see above")?.lines().find_map(directory).context("cargo built no program")
}

fn pkg_config(prefix: &Path) -> Result<String> {
    let text = prefix.to_str().context("the prefix is not UTF-8")?;
    let escape = |c: char| if " \t\\\"'#".contains(c) { format!("\\{c}") } else { c.into() };
    let escaped: String = text.chars().map(escape).collect();
    // Elsewhere the dynamic linker would find no library, or FreeBSD's own.
    let search = if prefix == "/usr" { "" } else { " -Wl,-rpath,${libdir}" };
    Ok(format!(
        "prefix={escaped}\nlibdir=${{prefix}}/lib\n\nName: libpmc\n\
         Description: Performance counters: pmc(3) and pmclog(3)\nVersion: {}\n\
         Cflags: -I${{prefix}}/include\nLibs: -L${{libdir}}{search} -lpmc\nLibs.private: {}\n",
        env!("CARGO_PKG_VERSION"),
        PKG_CONFIG.1,
    ))
}
