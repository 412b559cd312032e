//! Prints Python as `ruff format` would, with its default settings. Rust shares its expressions.

use super::{Expr, Form, Function, Kind, Statement, text};

pub const WIDTH: usize = 88;
pub const INDENT: &str = "    ";

/// How tightly an expression holds together, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Choice,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Sign,
    Atom,
}

pub fn function(function: &Function, depth: usize) -> String {
    let indent = INDENT.repeat(depth);
    let mut out = function.decorator.map(|name| format!("{indent}@{name}\n")).unwrap_or_default();
    let signature = text(&function.name).call(function.parameters.clone());
    out += &lines(depth, "def ", &signature, &format!(" -> {}:", function.returns));
    if let Some(doc) = &function.doc {
        out += &format!("{indent}{INDENT}\"\"\"{doc}\"\"\"\n");
    }
    out + &suite(&function.body, depth + 1)
}

fn suite(body: &[Statement], depth: usize) -> String {
    match body {
        [] => format!("{}pass\n", INDENT.repeat(depth)),
        _ => {
            let gap = |at: usize| if at > 0 && body[at].kind == Kind::Def { "\n" } else { "" };
            body.iter()
                .enumerate()
                .map(|(at, statement)| gap(at).to_owned() + &statement.source(depth))
                .collect()
        }
    }
}

impl Statement {
    pub fn source(&self, depth: usize) -> String {
        let target = self.target.as_ref().map(Expr::bare).unwrap_or_default();
        let (head, tail) = match self.kind {
            Kind::Def => {
                let parameters = self.target.iter().flat_map(|target| target.parts.clone());
                let Form::Annotated(returns) = &self.value.form else {
                    unreachable!("a function has a type")
                };
                return lines(
                    depth,
                    "def ",
                    &self.value.parts[0].clone().call(parameters),
                    &format!(" -> {returns}:"),
                ) + &suite(&self.body, depth + 1)
                    + "\n";
            }
            Kind::Assign | Kind::Layer | Kind::Mutable | Kind::Reassign => {
                (format!("{target} = "), "")
            }
            Kind::AddTo => (format!("{target} += "), ""),
            Kind::Do => (String::new(), ""),
            Kind::Return => ("return ".to_owned(), ""),
            Kind::For => (format!("for {target} in "), ":"),
            Kind::If => ("if ".to_owned(), ":"),
        };
        let indent = INDENT.repeat(depth);
        let line = format!("{indent}{head}{}{tail}\n", self.value.bare());
        let is_operation = matches!(self.value.form, Form::Infix(_) | Form::Choice);
        let mut out = if self.kind != Kind::For && fits(&line) {
            line
        } else if is_operation {
            let together = format!("{indent}{INDENT}{}\n", self.value.flat());
            let apart =
                self.value.terms().into_iter().map(|term| format!("{indent}{INDENT}{term}\n"));
            let inside = if fits(&together) { together } else { apart.collect() };
            format!("{indent}{head}(\n{inside}{indent}){tail}\n")
        } else {
            lines(depth, &head, &self.value, tail)
        };
        if matches!(self.kind, Kind::For | Kind::If) {
            out += &suite(&self.body, depth + 1);
        }
        out
    }
}

fn fits(line: &str) -> bool {
    line.trim_end().len() <= WIDTH
}

/// One line if that fits; otherwise the last bracket is opened.
fn lines(depth: usize, head: &str, expr: &Expr, tail: &str) -> String {
    let indent = INDENT.repeat(depth);
    let line = format!("{indent}{head}{}{tail}\n", expr.flat());
    if fits(&line) {
        return line;
    }
    let each = |items: &[&Expr], comma| -> String {
        items.iter().map(|item| lines(depth + 1, "", item, comma)).collect()
    };
    let parts: Vec<&Expr> = expr.parts.iter().filter(|part| !part.is_default()).collect();
    let (open, inside, close) = match (&expr.form, &parts[..]) {
        (Form::Keyword { name, .. }, [value]) => {
            return lines(depth, &format!("{head}{name}="), value, tail);
        }
        (Form::Prefix("*"), [items]) => return lines(depth, &format!("{head}*"), items, tail),
        (Form::Call, [callee, arguments @ ..]) if !arguments.is_empty() => {
            let together = format!("{indent}{INDENT}{}\n", joined(&expr.parts[1..]));
            let inside = match arguments {
                [_] => each(arguments, if head == "def " { "," } else { "" }),
                _ if fits(&together) => together,
                _ => each(arguments, ","),
            };
            (format!("{}(", callee.within(Binding::Atom)), inside, ')')
        }
        (Form::List, items) => ("[".to_owned(), each(items, ","), ']'),
        (Form::Tuple, items) => ("(".to_owned(), each(items, ","), ')'),
        (Form::Dict, items) => {
            let entry =
                |pair: &[&Expr]| lines(depth + 1, &format!("{}: ", pair[0].flat()), pair[1], ",");
            ("{".to_owned(), items.chunks(2).map(entry).collect(), '}')
        }
        (Form::Comprehension, [item, target, over]) => {
            let clause = format!("for {} in {}", target.bare(), over.flat());
            let together = format!("{indent}{INDENT}{} {clause}\n", item.flat());
            let apart = format!("{}{indent}{INDENT}{clause}\n", each(&[item], ""));
            ("[".to_owned(), if fits(&together) { together } else { apart }, ']')
        }
        _ => return line,
    };
    format!("{indent}{head}{open}\n{inside}{indent}{close}{tail}\n")
}

fn joined(items: &[Expr]) -> String {
    let shown = items.iter().filter(|item| !item.is_default());
    shown.map(Expr::flat).collect::<Vec<_>>().join(", ")
}

impl Expr {
    /// On one line, and without the brackets of a tuple.
    pub(super) fn bare(&self) -> String {
        if self.form == Form::Tuple && self.parts.len() > 1 {
            joined(&self.parts)
        } else {
            self.flat()
        }
    }

    pub fn flat(&self) -> String {
        let (parts, binding) = (&self.parts, self.binding());
        let subject = || parts[0].within(Binding::Atom);
        match &self.form {
            Form::Text(text) | Form::Size { text, .. } => text.clone(),
            Form::Local(local) => format!("local{local}"),
            Form::Try { .. } => format!("{}?", subject()),
            Form::Owned => subject(),
            Form::Setting { default, .. } if parts[1].flat() == *default => subject(),
            Form::Setting { name, .. } => format!("{}.{name}({})", subject(), parts[1].flat()),
            Form::Attribute(name) => format!("{}.{name}", subject()),
            Form::Call => format!("{}({})", subject(), joined(&parts[1..])),
            Form::Keyword { name, .. } => format!("{name}={}", parts[0].flat()),
            Form::Annotated(ty) => format!("{}: {ty}", subject()),
            Form::Index => format!("{}[{}]", subject(), joined(&parts[1..])),
            Form::Infix(operator) => {
                // Floats do not associate, and Python would chain comparisons.
                let left = match binding {
                    Binding::Comparison => parts[0].beyond(binding),
                    _ => parts[0].within(binding),
                };
                format!("{left} {operator} {}", parts[1].beyond(binding))
            }
            Form::Prefix(operator) => format!("{operator}{}", parts[0].beyond(binding)),
            Form::Choice => {
                let [if_true, condition, if_false] = [0, 1, 2].map(|i| parts[i].beyond(binding));
                format!("{if_true} if {condition} else {if_false}")
            }
            Form::List => format!("[{}]", joined(parts)),
            Form::Tuple => {
                format!("({}{})", joined(parts), if parts.len() == 1 { "," } else { "" })
            }
            Form::Dict => {
                let entry = |pair: &[Self]| format!("{}: {}", pair[0].flat(), pair[1].flat());
                format!("{{{}}}", parts.chunks(2).map(entry).collect::<Vec<_>>().join(", "))
            }
            Form::Comprehension => {
                format!("[{} for {} in {}]", parts[0].flat(), parts[1].bare(), parts[2].flat())
            }
        }
    }

    /// Its operands at the loosest operators, each after its own.
    fn terms(&self) -> Vec<String> {
        let (Form::Infix(operator), [left, right]) = (&self.form, &self.parts[..]) else {
            return vec![self.flat()];
        };
        let binding = self.binding();
        let mut terms = match binding {
            Binding::Comparison => vec![left.beyond(binding)],
            _ if left.binding() == binding => left.terms(),
            _ => vec![left.within(binding)],
        };
        terms.push(format!("{operator} {}", right.beyond(binding)));
        terms
    }

    fn within(&self, least: Binding) -> String {
        if self.binding() >= least { self.flat() } else { format!("({})", self.flat()) }
    }

    fn beyond(&self, outer: Binding) -> String {
        if self.binding() > outer { self.flat() } else { format!("({})", self.flat()) }
    }

    fn binding(&self) -> Binding {
        match self.form {
            Form::Choice => Binding::Choice,
            Form::Infix("or") => Binding::Or,
            Form::Infix("and") => Binding::And,
            Form::Prefix("not ") => Binding::Not,
            Form::Infix("+" | "-") => Binding::Sum,
            Form::Infix("*" | "/" | "//" | "@") => Binding::Product,
            Form::Infix(_) => Binding::Comparison,
            Form::Prefix(_) => Binding::Sign,
            _ => Binding::Atom,
        }
    }

    fn is_default(&self) -> bool {
        matches!(self.form, Form::Keyword { default: Some(default), .. } if self.parts[0].flat() == default)
    }
}
