//! The agent's protocol, as serde sees it. Postcard writes no names, so a type is its fields in
//! order, and a variant is its number too.

use std::net::{IpAddr, SocketAddr};

use netlapse_agent::relay::Piece;
use netlapse_agent::*;
use serde_reflection::{ContainerFormat, Format, Named, Tracer, TracerConfig, VariantFormat};

use crate::Facts;

pub fn facts() -> Facts {
    let mut tracer = Tracer::new(TracerConfig::default());
    // The tracer visits every variant only of an enum that it is given.
    macro_rules! trace {
        ($($enum:ty)*) => {$(tracer.trace_simple_type::<$enum>().unwrap();)*};
    }
    trace!(Order Report);
    trace!(ActivityKind Aqm Change Command Content Entry Handling IpAddr Piece Probe Queue);
    trace!(Backing Harm Leaf Restart Root SocketAddr Status);
    let mut types = tracer.registry_unchecked();
    // It is serde's own, and has a variant that only Windows can read.
    types.remove("OsString");

    let whole = encode(&Report::Configured).unwrap();
    let parts = encode(&vec![0_u8; MAX_MESSAGE]).unwrap();
    let mut facts = Facts::from([
        format!("MAX_MESSAGE = {MAX_MESSAGE}"),
        format!("the messages of Report::Configured are {whole:?}"),
        format!("a message with more to follow starts {:?}", &parts[0][..2]),
    ]);
    for (name, container) in types {
        let body = match container {
            ContainerFormat::UnitStruct => VariantFormat::Unit,
            ContainerFormat::NewTypeStruct(inner) => VariantFormat::NewType(inner),
            ContainerFormat::TupleStruct(items) => VariantFormat::Tuple(items),
            ContainerFormat::Struct(fields) => VariantFormat::Struct(fields),
            ContainerFormat::Enum(variants) => {
                let is_whole = variants.keys().copied().eq((0..).take(variants.len()));
                assert!(is_whole, "add {name} to the enums that are traced above");
                facts.extend(variants.iter().map(|(number, it)| {
                    format!("{name} {number}: {}{}", it.name, contents(&it.value))
                }));
                continue;
            }
        };
        facts.insert(format!("{name}{}", contents(&body)));
    }
    facts
}

fn contents(variant: &VariantFormat) -> String {
    let field = |it: &Named<Format>| format!("{}: {}", it.name, text(&it.value));
    match variant {
        VariantFormat::Unit | VariantFormat::Variable(_) => String::new(),
        VariantFormat::NewType(inner) => format!("({})", text(inner)),
        VariantFormat::Tuple(items) => format!("({})", list(items, text)),
        VariantFormat::Struct(fields) => format!(" {{{}}}", list(fields, field)),
    }
}

fn text(format: &Format) -> String {
    match format {
        Format::TypeName(name) => name.clone(),
        Format::Option(inner) => format!("{}?", text(inner)),
        // Postcard writes these two alike.
        Format::Bytes => "[u8]".to_owned(),
        Format::Seq(item) => format!("[{}]", text(item)),
        Format::Map { key, value } => format!("{{{}: {}}}", text(key), text(value)),
        Format::Tuple(items) => format!("({})", list(items, text)),
        Format::TupleArray { content, size } => format!("[{}; {size}]", text(content)),
        primitive => format!("{primitive:?}").to_lowercase(),
    }
}

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    Vec::from_iter(items.iter().map(show)).join(", ")
}
