//! The major releases of FreeBSD that the module is built for, and their headers.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::toolchain::run;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Release {
    /// `__FreeBSD_version`. A module loads into that kernel, and later ones of its major release.
    pub version: u32,
    /// The version of the `ziglang` package that has its headers.
    ziglang: &'static str,
}

impl Release {
    /// The programs are built for this one, and run on all.
    pub const OLDEST: Self = Self { version: 1402000, ziglang: "0.15.2" };
    pub const ALL: [Self; 2] = [Self::OLDEST, Self { version: 1500068, ziglang: "0.17.1" }];

    pub fn major(self) -> u32 {
        self.version / 100_000
    }

    /// The directory of its headers. Python can have only one `ziglang`, so pip puts any other
    /// version under `work`.
    pub fn headers(self, work: &Path) -> Result<PathBuf> {
        let script = "import ziglang, importlib.metadata as m; print(m.version('ziglang'), ziglang.__path__[0])";
        let remedy = format!("it needs `pip install ziglang=={}`", Self::OLDEST.ziglang);
        let installed = run(Command::new("python3").args(["-c", script]), &remedy)?;
        if let Some((_, path)) = installed.trim().split_once(' ').filter(|it| it.0 == self.ziglang)
        {
            return Ok(Path::new(path).join("lib/libc/include"));
        }
        let own = work.join(format!("ziglang-{}", self.ziglang));
        let headers = own.join("ziglang/lib/libc/include");
        if !headers.exists() {
            let (mut pip, package) =
                (Command::new("python3"), format!("ziglang=={}", self.ziglang));
            pip.args("-m pip install --quiet --disable-pip-version-check --target".split(' '));
            let remedy = format!("FreeBSD {}'s headers come from {package}", self.major());
            run(pip.arg(&own).arg(package), &remedy)?;
        }
        Ok(headers)
    }
}
