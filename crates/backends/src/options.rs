//! Reads `NAME[:option=value…]` and holds it to what the backend allows.

pub mod of;

use std::collections::BTreeMap;

pub type Options = BTreeMap<String, String>;

pub enum Values {
    OneOf(Vec<String>),
    /// One of these, which chooses the source that is generated.
    Variant(&'static [&'static str]),
    Percent,
    Size,
    Count,
    Any,
}

pub type Allowed = BTreeMap<String, Values>;

const MAX_PERCENT: f64 = 1000.0;
const MAX_COUNT: usize = 1024;

/// The bytes in a size such as `500MB` or `1.5GiB`, or `None` for `unlimited`.
pub fn size(typed: &str) -> Result<Option<usize>, String> {
    let units = [
        ("kb", 1e3),
        ("mb", 1e6),
        ("gb", 1e9),
        ("kib", 1024.0),
        ("mib", 1024_f64.powi(2)),
        ("gib", 1024_f64.powi(3)),
    ];
    let lower = typed.to_lowercase();
    let bytes = units.into_iter().find_map(|(unit, each)| {
        Some(lower.strip_suffix(unit)?.trim().parse::<f64>().ok()? * each)
    });
    match bytes {
        Some(bytes) if (1e3..1e15).contains(&bytes) => Ok(Some(bytes as usize)),
        _ if typed == "unlimited" => Ok(None),
        _ => Err(format!(
            "`{typed}` is not a size of 1kB or more, such as `500MB` or `1.5GiB`, nor `unlimited`"
        )),
    }
}

/// Holds a built-in backend's options to its own and the common ones, and spells `settings=default` out.
/// Gives those that the harness acts on, and leaves the worker's.
pub fn settle(
    options: &mut Options,
    own: Allowed,
    as_it_comes: &[(&str, &str)],
) -> Result<Options, String> {
    let allowed = own.into_iter().chain(of::common()).collect();
    validate(options, &allowed)?;
    let is_variant = |key: &&String| matches!(allowed[*key], Values::Variant(_));
    if let Some(key) = options.keys().find(is_variant).filter(|_| options.contains_key("source")) {
        return Err(format!(
            "`{key}` changes the generated source, which `source` replaces; give only one of them"
        ));
    }
    let taken = Options::from_iter(of::common().keys().filter_map(|key| options.remove_entry(key)));
    for (key, value) in
        as_it_comes.iter().filter(|_| taken.get("settings").is_some_and(|it| it == "default"))
    {
        options.entry((*key).to_owned()).or_insert((*value).to_owned());
    }
    Ok(taken)
}

/// From the options in a worker's hello.
pub fn declared(options: &BTreeMap<String, Vec<String>>) -> Allowed {
    let values =
        |list: &[String]| if list.is_empty() { Values::Any } else { Values::OneOf(list.into()) };
    options.iter().map(|(name, list)| (name.clone(), values(list))).collect()
}

pub fn parse(typed: &str) -> Result<(&str, Options), String> {
    let mut parts = typed.split(':');
    let name = parts.next().unwrap_or_default();
    if name.is_empty() {
        return Err(
            "a backend's name, such as `native`, is missing; is there a stray comma?".into()
        );
    }
    if name.contains('=') {
        return Err(
            "options follow a backend and a colon, as in `torch:compile=on:layout=auto`".into()
        );
    }
    let mut options = Options::new();
    for part in parts {
        let (key, value) = part
            .split_once('=')
            .filter(|(key, value)| !key.is_empty() && !value.is_empty())
            .ok_or_else(|| format!("`{part}` is not of the form `option=value`"))?;
        if options.insert(key.to_owned(), value.to_owned()).is_some() {
            return Err(format!(
                "`{key}` is given twice; to compare values, name the backend twice"
            ));
        }
    }
    Ok((name, options))
}

pub fn validate(options: &Options, allowed: &Allowed) -> Result<(), String> {
    for (key, value) in options {
        let is_percent =
            || value.parse().is_ok_and(|percent| (0.0..=MAX_PERCENT).contains(&percent));
        match allowed.get(key) {
            None => return Err(unknown("option", key, allowed.keys())),
            Some(Values::OneOf(values)) if !values.contains(value) => {
                return Err(unknown(&format!("`{key}` value"), value, values));
            }
            Some(Values::Variant(values)) if !values.contains(&value.as_str()) => {
                return Err(unknown(&format!("`{key}` value"), value, *values));
            }
            Some(Values::Percent) if !is_percent() => {
                return Err(format!(
                    "`{key}` is a number from 0 to {MAX_PERCENT}, as in `{key}=5`"
                ));
            }
            Some(Values::Count) if !value.parse().is_ok_and(|n| (1..=MAX_COUNT).contains(&n)) => {
                return Err(format!(
                    "`{key}` is a whole number from 1 to {MAX_COUNT}, as in `{key}=4`"
                ));
            }
            Some(Values::Size) => drop(size(value).map_err(|why| format!("`{key}`: {why}"))?),
            Some(_) => {}
        }
    }
    Ok(())
}

/// Says that `word` is not among `known`, and suggests the nearest.
pub fn unknown<'a, S: AsRef<str> + 'a>(
    what: &str,
    word: &str,
    known: impl IntoIterator<Item = &'a S>,
) -> String {
    let known: Vec<&str> = known.into_iter().map(AsRef::as_ref).collect();
    if known.is_empty() {
        return format!("there is no {what} `{word}`, nor any other");
    }
    let list = known.join(", ");
    match fathomer_typed::did_you_mean(word, known) {
        Some(guess) => format!("there is no {what} `{word}`; {guess} (Known: {list}.)"),
        None => format!("there is no {what} `{word}`; choose from: {list}"),
    }
}

#[cfg(test)]
mod tests {
    use super::of::{keras, native, torch};
    use super::*;

    fn refusal(typed: &str, allowed: &Allowed) -> String {
        parse(typed).and_then(|(_, options)| validate(&options, allowed)).unwrap_err()
    }

    #[test]
    fn options_are_split_from_the_name() {
        let (name, options) = parse("torch:python=a=b/python:compile=on").unwrap();
        assert_eq!((name, options["python"].as_str(), options.len()), ("torch", "a=b/python", 2));
        assert_eq!(validate(&options, &torch()), Ok(()));
    }

    #[test]
    fn default_settings_yield_to_what_is_typed() {
        let (_, mut options) = parse("torch:settings=default:layout=auto:input=inline").unwrap();
        let common =
            settle(&mut options, torch(), &[("layout", "channels_first"), ("autotune", "off")])
                .unwrap();
        assert_eq!(options, parse("torch:layout=auto:autotune=off").unwrap().1);
        assert_eq!(common["input"], "inline");
    }

    #[test]
    fn an_edited_source_has_no_variants() {
        let settled =
            |own| settle(&mut parse("a:source=mine:layout=channels_last").unwrap().1, own, &[]);
        assert!(settled(keras()).unwrap_err().contains("`layout` changes the generated source"));
        assert!(settled(torch()).is_ok(), "PyTorch's worker sets the layout from outside");
    }

    #[test]
    fn sizes_have_decimal_or_binary_units() {
        let sizes = ["500MB", "1.5GiB", "64 kb", "unlimited"].map(|typed| size(typed).unwrap());
        assert_eq!(sizes, [Some(500_000_000), Some(3 << 29), Some(64_000), None]);
    }

    #[test]
    fn mistakes_get_a_remedy() {
        for (typed, allowed, expected) in [
            ("torch:compiel=on", torch(), "did you mean `compile`?"),
            ("torch:layout=channel_last", torch(), "did you mean `channels_last`?"),
            ("torch:compile=true", torch(), "choose from: on, off"),
            ("torch:compile=no", torch(), "choose from: on, off"),
            ("keras:layout=auto", keras(), "choose from: channels_first"),
            ("", torch(), "stray comma"),
            ("torch:compile", torch(), "`option=value`"),
            ("torch:compile=on:compile=off", torch(), "given twice"),
            ("layout=auto", torch(), "options follow a backend"),
            ("native:handicap=-5", native(), "from 0 to 1000"),
            ("native:handicap=nan", native(), "from 0 to 1000"),
            ("native:memory=500", native(), "such as `500MB`"),
            ("native:memory=-1GB", native(), "1kB or more"),
            ("mine:a=b", Allowed::new(), "nor any other"),
        ] {
            let message = refusal(typed, &allowed);
            assert!(message.contains(expected), "{typed}: {message}");
        }
    }
}
