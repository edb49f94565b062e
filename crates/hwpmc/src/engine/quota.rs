//! How many counters and how much memory each user without privilege has, and the limits on those.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use pmc_abi::rules::Refusal;

use crate::support::{List, Shared};
use crate::{Allowance, Kernel, Privilege, Result, Sleepable};

/// How many users can have something at once.
const USERS_MAX: usize = 1024;
/// All users together get the memory of this many. A jail's root can be any number of users.
const SHARES: usize = 4;

#[derive(Default)]
struct Account {
    user: AtomicU32,
    counters: AtomicUsize,
    /// The account is free while this is 0.
    bytes: AtomicUsize,
}

/// It is part of the registry. So only the holder of the driver's lock adds to an account, and a
/// limit that has been checked still holds. Anyone may give back.
pub(crate) struct Quotas<K: Kernel>(Shared<K, List<K, Account>>);

/// What one counter or log costs its user, until this is dropped. Root's cost nothing.
pub(crate) struct Charge<K: Kernel>(Option<Usage<K>>);

struct Usage<K: Kernel> {
    accounts: Quotas<K>,
    index: usize,
    counters: usize,
    bytes: AtomicUsize,
}

impl<K: Kernel> Quotas<K> {
    pub fn new(cx: &mut Sleepable) -> Result<Self> {
        let accounts = List::filled(cx, USERS_MAX, |_| Ok(Account::default()))?;
        Shared::new(cx, accounts).map(Self)
    }

    /// Charges the caller for `counters` and for `bytes`, which is not 0.
    #[inline(never)]
    pub fn charge(&self, cx: &mut Sleepable, counters: usize, bytes: usize) -> Result<Charge<K>> {
        if K::caller_has(cx, Privilege::Admin) {
            return Ok(Charge(None));
        }
        let (user, allowance) = (K::caller_user(cx), K::allowance());
        let accounts = || self.0.iter().enumerate();
        let (index, account) = accounts()
            .find(|(_, account)| account.user.load(Relaxed) == user)
            .or_else(|| accounts().find(|(_, account)| account.bytes.load(Relaxed) == 0))
            .filter(|(_, account)| account.counters.load(Relaxed) + counters <= allowance.counters)
            .ok_or(Refusal::UserLimit)?;
        self.spend(account, &allowance, bytes)?;
        account.user.store(user, Relaxed);
        account.counters.fetch_add(counters, Relaxed);
        let (accounts, bytes) = (Self(self.0.clone()), AtomicUsize::new(bytes));
        Ok(Charge(Some(Usage { accounts, index, counters, bytes })))
    }

    fn spend(&self, account: &Account, allowance: &Allowance, bytes: usize) -> Result<()> {
        let of_all = self.0.iter().map(|account| account.bytes.load(Relaxed)).sum::<usize>();
        if account.bytes.load(Relaxed) + bytes > allowance.bytes
            || of_all + bytes > allowance.bytes.saturating_mul(SHARES)
        {
            return Err(Refusal::UserLimit);
        }
        account.bytes.fetch_add(bytes, Relaxed);
        Ok(())
    }
}

impl<K: Kernel> Charge<K> {
    /// Raises it to `bytes`, if it is less.
    #[inline(never)]
    pub fn raise_to(&self, quotas: &Quotas<K>, bytes: usize) -> Result<()> {
        if let Some(usage) = &self.0
            && let Some(account) = usage.account()
            && let Some(more @ 1..) = bytes.checked_sub(usage.bytes.load(Relaxed))
        {
            quotas.spend(account, &K::allowance(), more)?;
            usage.bytes.store(bytes, Relaxed);
        }
        Ok(())
    }
}

impl<K: Kernel> Usage<K> {
    fn account(&self) -> Option<&Account> {
        self.accounts.0.get(self.index)
    }
}

impl<K: Kernel> Drop for Usage<K> {
    fn drop(&mut self) {
        if let Some(account) = self.account() {
            account.counters.fetch_sub(self.counters, Relaxed);
            account.bytes.fetch_sub(self.bytes.load(Relaxed), Relaxed);
        }
    }
}
