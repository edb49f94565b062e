//! `cargo xtask install`: builds the tools and the C library for this machine, and installs them.

mod events;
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

/// Each tool, with its package.
const TOOLS: [(&str, &str); 3] =
    [("pmcstat", "pmcstat"), ("pmccontrol", "pmccontrol"), ("pmc_exporter", "pmc-exporter")];

/// What a build has made.
pub struct Products {
    /// The directory of the tools and the static library.
    pub programs: PathBuf,
    pub shared_library: PathBuf,
    /// A directory of tools that can run here, to print their grammars.
    pub programs_for_this_machine: PathBuf,
    pub is_for_freebsd: bool,
}

impl Products {
    /// Where the system's pkg-config looks, and what Rust's standard library needs when linked in.
    fn pkg_config(&self) -> (&'static str, &'static str) {
        const FREEBSD: &str =
            "-lexecinfo -lpthread -lm -lrt -lutil -lkvm -lmemstat -lprocstat -ldevstat";
        match self.is_for_freebsd {
            true => ("libdata/pkgconfig", FREEBSD),
            false => ("lib/pkgconfig", "-lpthread -lm -lrt -lutil -ldl"),
        }
    }
}

pub fn command() -> Command {
    let prefix = Arg::new("prefix").long("prefix").value_name("DIR").required(true);
    let debug = Arg::new("debug").long("debug").action(ArgAction::SetTrue);
    let events = Arg::new("events").long("events").value_name("DIR");
    let events = events.action(ArgAction::Append).value_parser(value_parser!(PathBuf));
    Command::new("install")
        .about("Install the tools, the C library, the manual pages and shell completions")
        .arg(
            prefix
                .value_parser(value_parser!(PathBuf))
                .help("Where to, under $DESTDIR if that is set"),
        )
        .arg(debug.help("Install an unoptimised build"))
        .arg(events.help("Also install the vendors' event tables in DIR; it may be repeated"))
}

/// The directory that the files go to.
pub struct Tree(pub PathBuf);

impl Tree {
    /// Installs everything, for use under `prefix`.
    pub fn fill(&self, root: &Path, prefix: &Path, products: &Products) -> Result<()> {
        self.copy_headers(root)?;
        self.copy(&format!("lib/{SONAME}"), 0o755, &products.shared_library)?;
        self.link("lib/libpmc.so", SONAME)?;
        self.copy("lib/libpmc.a", 0o644, &products.programs.join("libpmc.a"))?;
        let (directory, libraries) = products.pkg_config();
        let description = pkg_config(prefix, libraries)?;
        self.put(&format!("{directory}/libpmc.pc"), 0o644, description.as_bytes())?;

        let pages = root.join("docs/man");
        self.copy("share/man/man3/pmc.3", 0o644, &pages.join("pmc.3"))?;
        self.link("share/man/man3/pmclog.3", "pmc.3")?;
        self.copy("share/man/man4/hwpmc.4", 0o644, &pages.join("hwpmc.4"))?;
        for function in manual::functions(&fs::read_to_string(pages.join("pmc.3"))?) {
            self.link(&format!("share/man/man3/{function}.3"), "pmc.3")?;
        }
        let deploy = root.join("crates/pmc-exporter/deploy");
        self.copy("share/pmc/prometheus-rules.yml", 0o644, &deploy.join("rules.yml"))?;
        let (template, place, mode) = match products.is_for_freebsd {
            true => ("pmc_exporter.in", "etc/rc.d/pmc_exporter", 0o755),
            false => ("pmc_exporter.service", "lib/systemd/system/pmc_exporter.service", 0o644),
        };
        let service = fs::read_to_string(deploy.join(template))?
            .replace("%%PREFIX%%", &prefix.to_string_lossy());
        self.put(place, mode, service.as_bytes())?;
        for (tool, _) in TOOLS {
            self.copy(&format!("bin/{tool}"), 0o755, &products.programs.join(tool))?;
            let runnable = products.programs_for_this_machine.join(tool);
            for (name, text) in manual::files(tool, &runnable, &pages)? {
                self.put(&name, 0o644, &text)?;
            }
        }
        Ok(())
    }

    fn copy_headers(&self, root: &Path) -> Result<()> {
        let from = root.join("crates/libpmc-c/include");
        HEADERS.iter().try_for_each(|it| self.copy(&format!("include/{it}"), 0o644, &from.join(it)))
    }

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

    for (name, from) in events::files(matches.get_many("events").unwrap_or_default())? {
        tree.copy(&name, 0o644, &from)?;
    }
    // The headers need no build, so a prefix that cannot be written is refused at once.
    tree.copy_headers(&root)?;
    let built = build(&root, matches.get_flag("debug"))?;
    let products = Products {
        programs: built.clone(),
        shared_library: built.join("libpmc.so"),
        programs_for_this_machine: built,
        is_for_freebsd: cfg!(target_os = "freebsd"),
    };
    tree.fill(&root, &prefix, &products)?;

    println!(
        "installed pmcstat, pmccontrol, pmc_exporter, libpmc and their manuals in {}",
        tree.0.display()
    );
    let (bin, path) = (prefix.join("bin"), env::var_os("PATH").unwrap_or_default());
    if !env::split_paths(&path).any(|directory| directory == bin) {
        println!("add {} to PATH", bin.display());
    }
    println!("for C, set PKG_CONFIG_PATH={}", prefix.join(products.pkg_config().0).display());
    Ok(())
}

/// Returns the directory that has what was built.
pub fn build(root: &Path, debug: bool) -> Result<PathBuf> {
    let mut cargo = process::Command::new(env!("CARGO"));
    cargo.current_dir(root).args(["build", "--message-format", "json-render-diagnostics"]);
    cargo.args(["--profile", if debug { "dev" } else { "release" }, "--package", "libpmc-c"]);
    cargo.args(TOOLS.iter().flat_map(|(_, package)| ["--package", package]));
    let directory = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some(Path::new(message["executable"].as_str()?).parent()?.to_owned())
    };
    run(&mut cargo, "see above")?.lines().find_map(directory).context("cargo built no program")
}

fn pkg_config(prefix: &Path, libraries: &str) -> Result<String> {
    let text = prefix.to_str().context("the prefix is not UTF-8")?;
    let escape = |c: char| if " \t\\\"'#".contains(c) { format!("\\{c}") } else { c.into() };
    let escaped: String = text.chars().map(escape).collect();
    // Elsewhere the dynamic linker would find no library, or FreeBSD's own.
    let search = if prefix == "/usr" { "" } else { " -Wl,-rpath,${libdir}" };
    Ok(format!(
        "prefix={escaped}\nlibdir=${{prefix}}/lib\n\nName: libpmc\n\
         Description: Performance counters: pmc(3) and pmclog(3)\nVersion: {}\n\
         Cflags: -I${{prefix}}/include\nLibs: -L${{libdir}}{search} -lpmc\nLibs.private: {libraries}\n",
        env!("CARGO_PKG_VERSION"),
    ))
}
