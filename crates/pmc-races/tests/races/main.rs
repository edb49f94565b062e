//! The driver's lock-free parts in every order. Each check also fails if a cell or a ring's place is
//! used with no ordering after its last use, if memory is used after it has been freed, or if an NMI
//! goes unclaimed.

mod common;
mod nmi;
mod page;
mod ring;
mod switch;
