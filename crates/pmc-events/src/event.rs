//! What a specifier resolves to.

use pmc_abi::pmu::Outside;
use pmc_abi::{Caps, Class, Flags, MdFields};

use crate::arch::x86::selector;
use crate::arch::{arm, code};

/// An event, as an allocation asks for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Its own name, which an alias stands for.
    pub name: String,
    /// What it counts.
    pub description: String,
    /// Its class.
    pub class: Class,
    /// Its number in that class. With [`Flags::EV_PMU`] only
    /// [`Catalog::name_of`](crate::Catalog::name_of) can read it.
    pub code: u32,
    /// What its qualifiers need of the class. Naming neither ring means both.
    pub caps: Caps,
    /// Flags that the encoding needs.
    pub flags: Flags,
    /// The class's own fields.
    pub md: MdFields,
    /// On a hybrid CPU whose kinds of core differ in this event, the same for its efficiency cores.
    /// `md` is then for the performance cores, and a kind that lacks the event has zeros.
    pub efficient: Option<MdFields>,
    /// The sampling period that the vendor's table suggests.
    pub period: Option<u64>,
    /// The same event on another class, for when this one's is absent or has no free row.
    pub alternative: Option<Box<Event>>,
}

impl Event {
    /// An event that its class knows by its code alone.
    pub(crate) fn plain(
        class: Class,
        name: &str,
        code: u32,
        description: &str,
        caps: Caps,
    ) -> Self {
        Self {
            name: name.to_owned(),
            description: description.to_owned(),
            class,
            code,
            caps,
            flags: Flags::empty(),
            md: MdFields::NONE,
            efficient: None,
            period: None,
            alternative: None,
        }
    }

    /// An event that Linux encodes by its name, which gives its code too.
    #[must_use]
    pub fn of_kernel(class: Class, name: &str, description: &str) -> Self {
        Self::plain(class, name, code::of_kernel(name), description, Caps::empty())
    }

    /// Whether [`of_kernel`](Self::of_kernel) made it.
    #[must_use]
    pub fn is_of_kernel(&self) -> bool {
        code::is_of_kernel(self.code)
    }

    /// Whether several CPUs share its counter, in one of the hardware classes.
    #[must_use]
    pub fn is_shared(&self) -> bool {
        pmc_abi::rules::is_shared(self.class, &self.md)
    }

    /// Such an event as `PMU/TERMS/`, since Linux has a PMU of its own for it.
    #[must_use]
    pub fn on_linux(&self) -> Option<String> {
        let pmu = match (self.class, Outside::of(&self.md)) {
            (Class::UCF, _) => return Some("uncore/event=0xff/".into()),
            (Class::UCP, _) => "uncore",
            (Class::K8, Some(Outside::Cache)) => "amd_l3",
            (Class::K8, Some(Outside::Fabric)) => "amd_df",
            _ => return None,
        };
        Some(format!("{pmu}/config={:#x}/", self.md.config))
    }

    /// The value of the event-select register while it counts: enabled, without interrupt, and in
    /// both rings unless qualified. A fixed counter has the same form, with event 0 and its index
    /// plus one as the unit mask. On Arm it is `PMEVTYPER`, for a kernel at EL1. The other
    /// classes have no such register. On a hybrid CPU
    /// it is the performance cores', if they have the event.
    #[must_use]
    pub fn selector(&self) -> Option<u64> {
        let md = self.efficient.filter(|_| self.md.config == 0).unwrap_or(self.md);
        match self.class {
            _ if self.is_of_kernel() => None,
            Class::IAP | Class::IAF | Class::K8 | Class::UCP => Some(md.config | selector::ENABLE),
            Class::ARMV8 => Some(md.config | arm::filter(self.caps)),
            _ => None,
        }
    }
}

/// An event in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// Its name.
    pub name: String,
    /// What it counts.
    pub description: String,
}

impl Listed {
    pub(crate) fn new(name: &str, description: &str) -> Self {
        Self { name: name.to_owned(), description: description.to_owned() }
    }
}
