//! All that is counted: the system, and the services as they come and go.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use libpmc::Pmc;
use pmc_cli::{Result, warn};
use pmc_measure::services::Found;

use crate::TOOL;
use crate::options::Chosen;
use crate::subject::{Subject, Totals};

/// How long the totals of a service that has ended are kept, in case it is restarting, and for how
/// many services.
const MEMORY: Duration = Duration::from_secs(600);
const ENDED_MAX: usize = 1000;
/// How long to wait after a service could not be counted.
const RETRY: Duration = Duration::from_secs(30);

struct Service {
    instance: u64,
    /// Its counters, or when they were refused.
    subject: std::result::Result<Subject, Instant>,
}

pub struct Subjects {
    pmc: Pmc,
    chosen: Chosen,
    system: Option<Subject>,
    services: BTreeMap<String, Service>,
    ended: BTreeMap<String, (Instant, Totals)>,
    /// The CPUs that were online at first, and whether that has changed since.
    online: (Option<Vec<u8>>, bool),
}

/// Linux ends the counters of a CPU that goes offline, and starts none on one that comes.
fn online() -> Option<Vec<u8>> {
    cfg!(target_os = "linux").then(|| std::fs::read("/sys/devices/system/cpu/online").ok())?
}

impl Subjects {
    pub fn open(chosen: Chosen) -> Result<Self> {
        let (pmc, online) = (pmc_cli::open()?, (online(), false));
        let system = chosen.is_system.then(|| Subject::open(&pmc, &chosen, None)).transpose()?;
        let absent = Vec::from_iter(system.iter().flat_map(Subject::absent));
        for same in absent.chunk_by(|a, b| a.1.cause == b.1.cause) {
            warn(
                TOOL,
                format_args!(
                    "cannot count {}: {}",
                    Vec::from_iter(same.iter().map(|it| it.0)).join(", "),
                    same[0].1.cause
                ),
            );
        }
        let mut this =
            Self { pmc, chosen, system, services: BTreeMap::new(), ended: BTreeMap::new(), online };
        for (kind, name) in &this.chosen.services {
            let found = kind.matching(name)?;
            if found.is_empty() {
                warn(
                    TOOL,
                    format_args!(
                        "there is no {} \"{name}\" yet; it is counted once there is",
                        kind.word()
                    ),
                );
            }
            // A refusal at the start is a mistake in the options, or in who runs it.
            for found in found.into_iter().take(usize::from(this.services.is_empty())) {
                let subject = Ok(Subject::open(&this.pmc, &this.chosen, Some(found.clone()))?);
                this.services.insert(found.name, Service { instance: found.instance, subject });
            }
        }
        this.look();
        Ok(this)
    }

    /// Finds the services that have begun, ended or restarted.
    pub fn look(&mut self) {
        self.online.1 |= online() != self.online.0;
        let found = self
            .chosen
            .services
            .iter()
            .flat_map(|(kind, name)| kind.matching(name).unwrap_or_default());
        let found = BTreeMap::from_iter(found.map(|it| (it.name.clone(), it)));
        let is_over = |name: &String, it: &mut Service| {
            found.get(name).is_none_or(|now| now.instance != it.instance)
                || it.subject.as_ref().is_err_and(|when| when.elapsed() > RETRY)
        };
        for (name, service) in self.services.extract_if(.., is_over) {
            if let Ok(mut subject) = service.subject {
                subject.read();
                self.ended.insert(name, (Instant::now(), subject.totals));
            }
        }
        found.into_values().for_each(|found| self.begin(found));
        let mut times = Vec::from_iter(self.ended.values().map(|it| std::cmp::Reverse(it.0)));
        times.sort_unstable();
        self.ended.retain(|_, (when, _)| {
            when.elapsed() < MEMORY && times.get(ENDED_MAX).is_none_or(|last| *when > last.0)
        });
    }

    fn begin(&mut self, found: Found) {
        if self.services.contains_key(&found.name) {
            return;
        }
        let (name, instance) = (found.name.clone(), found.instance);
        let mut subject = Subject::open(&self.pmc, &self.chosen, Some(found));
        match &mut subject {
            Ok(subject) => {
                subject.totals.extend(self.ended.remove(&name).into_iter().flat_map(|it| it.1))
            }
            Err(why) => warn(TOOL, format_args!("\"{name}\": {}: {}", why.what, why.reason())),
        }
        self.services
            .insert(name, Service { instance, subject: subject.map_err(|_| Instant::now()) });
    }

    /// Each subject as it stands now, with its service's name.
    pub fn read(&mut self) -> impl Iterator<Item = (Option<&str>, &Subject)> {
        let services = self
            .services
            .iter_mut()
            .filter_map(|(name, it)| Some((Some(&**name), it.subject.as_mut().ok()?)));
        let has_changed = self.online.1;
        self.system.iter_mut().map(|it| (None, it)).chain(services).map(move |(name, subject)| {
            subject.read();
            subject
                .totals
                .values_mut()
                .filter(|_| has_changed)
                .for_each(|it| it.doubt = Some("incomplete"));
            (name, &*subject)
        })
    }

    /// How many services cannot be counted.
    pub fn refused(&self) -> usize {
        self.services.values().filter(|it| it.subject.is_err()).count()
    }
}
