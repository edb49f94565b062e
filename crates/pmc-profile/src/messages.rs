//! Declaring protocol buffers.

/// Declares messages, each field with its tag, its type and its encoding.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($(#[$its:meta])* $tag:literal $field:ident: $type:ty = [$($kind:tt)*]),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, prost::Message)]
        pub(crate) struct $name { $($(#[$its])* #[prost($($kind)*, tag = $tag)] pub $field: $type),* }
    )*};
}

pub(crate) use messages;
