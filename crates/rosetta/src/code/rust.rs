//! Prints Rust, a statement on each line. `rustfmt` breaks the long ones.

use std::collections::BTreeSet;

use super::arguments::Argument;
use super::python::INDENT;
use super::{Class, Expr, Form, Function, Kind, Statement, locals, ownership, tidy};
use crate::names::Namespace;

/// Clippy's limit.
const MAX_PARAMETERS: usize = 7;

/// The first function is the constructor, whose statements each give a field its value.
pub fn class(
    mut class: Class,
    arguments: &[Argument],
    stored: &BTreeSet<String>,
    outer: &Namespace,
) -> String {
    let constructor = class.functions.remove(0);
    let fields = constructor
        .body
        .iter()
        .map(|field| (field.target.iter().map(Expr::flat).collect::<String>(), field.value.flat()));
    let (mut types, mut values) = (String::new(), String::new());
    for ((name, value), ty) in fields.zip(&class.field_types) {
        types += &format!("{INDENT}pub {name}: {ty},\n");
        values += &format!("{}{name}: {value},\n", INDENT.repeat(3));
    }
    for argument in arguments.iter().filter(|argument| stored.contains(&argument.name)) {
        types += &format!("{INDENT}{}: {},\n", argument.name, argument.rust_type());
        values += &format!("{}{},\n", INDENT.repeat(3), argument.name);
    }
    let weights = if values.contains("weights.") { "weights: &Weights" } else { "_: &Weights" };
    let parameters = Vec::from_iter(
        arguments
            .iter()
            .map(|it| format!("{}: {}", it.name, it.rust_type()))
            .chain([weights.to_owned()]),
    );
    let new = format!(
        "{}{INDENT}{INDENT}Ok(Self {{\n{values}{INDENT}{INDENT}}})\n{INDENT}}}\n",
        heading("new", &parameters, "Result<Self>")
    );
    let methods = Vec::from_iter(
        [new].into_iter().chain(class.functions.into_iter().map(|it| method(it, outer))),
    );
    format!(
        "{}pub struct {name} {{\n{types}}}\n\nimpl {name} {{\n{}}}\n",
        class.base,
        methods.join("\n"),
        name = class.name
    )
}

fn heading(name: &str, parameters: &[String], returns: &str) -> String {
    let allowance = if parameters.len() > MAX_PARAMETERS {
        format!("{INDENT}#[allow(clippy::too_many_arguments)]\n")
    } else {
        String::new()
    };
    format!("{allowance}{INDENT}pub fn {name}({}) -> {returns} {{\n", parameters.join(", "))
}

fn method(mut function: Function, outer: &Namespace) -> String {
    tidy::tidy(&mut function, 2);
    ownership::resolve(&mut function);
    let reads = tidy::Counts::of(&function).reads;
    let is_unread = Vec::from_iter(
        function.parameters.iter().map(|it| it.locals().iter().any(|&local| reads[local] == 0)),
    );
    locals::name(&mut function, outer);
    let parameter = |(it, is_unread): (&Expr, bool)| {
        format!("{}{}", if is_unread { "_" } else { "" }, it.flat())
    };
    let parameters = Vec::from_iter(function.parameters.iter().zip(is_unread).map(parameter));
    let doc = function.doc.as_ref().map(|doc| format!("{INDENT}/// {doc}\n")).unwrap_or_default();
    let body = suite(&function.body, 2, function.returns.starts_with("Result"));
    format!("{doc}{}{body}{INDENT}}}\n", heading(&function.name, &parameters, &function.returns))
}

fn suite(body: &[Statement], depth: usize, may_fail: bool) -> String {
    let indent = INDENT.repeat(depth);
    let line = |statement: &Statement| {
        let (target, value) =
            (statement.target.as_ref().map(Expr::flat).unwrap_or_default(), statement.value.flat());
        let inside = || format!("{{\n{}{indent}}}", suite(&statement.body, depth + 1, may_fail));
        let code = match statement.kind {
            Kind::Assign | Kind::Layer => format!("let {target} = {value};"),
            Kind::Mutable => format!("let mut {target} = {value};"),
            Kind::Reassign => format!("{target} = {value};"),
            Kind::Do => format!("{value};"),
            Kind::Return if statement.value.form == Form::Try { converts: false } => {
                statement.value.parts[0].flat()
            }
            Kind::Return if may_fail => format!("Ok({value})"),
            Kind::Return => value,
            Kind::For => format!("for {target} in {value} {}", inside()),
            Kind::If => format!("if {value} {}", inside()),
            Kind::AddTo | Kind::Def => unreachable!("only Python has it"),
        };
        format!("{indent}{code}\n")
    };
    body.iter().map(line).collect()
}
