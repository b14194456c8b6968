/// Declares an enum that is written as these words, in JSON, in tables and in text.
macro_rules! spelled {
    ($(#[$doc:meta])* $visibility:vis enum $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        $visibility enum $name {
            $($(#[$about])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// Its spelling in JSON and SQL.
            $visibility fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }

            /// The one with this spelling.
            $visibility fn parse(word: &str) -> Option<Self> {
                [$(Self::$variant,)*].into_iter().find(|variant| variant.as_str() == word)
            }
        }
    };
}
pub(crate) use spelled;
