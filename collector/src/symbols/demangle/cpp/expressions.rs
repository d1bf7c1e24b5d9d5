//! Expressions. Few but literals and addresses are ever shown, so their form is plain.

use super::node::{Id, Node};
use super::parser::Parser;

/// Each with its sign, and its number of operands if [`FORMS`] does not have it.
#[rustfmt::skip]
pub const OPERATORS: [(&str, (&str, u8)); 49] = [
    ("nw", ("new", 0)), ("na", ("new[]", 0)), ("dl", ("delete", 1)), ("da", ("delete[]", 1)),
    ("aw", ("co_await", 1)), ("ps", ("+", 1)), ("ng", ("-", 1)), ("ad", ("&", 1)), ("de", ("*", 1)),
    ("co", ("~", 1)), ("nt", ("!", 1)), ("pp", ("++", 1)), ("mm", ("--", 1)), ("pl", ("+", 2)),
    ("mi", ("-", 2)), ("ml", ("*", 2)), ("dv", ("/", 2)), ("rm", ("%", 2)), ("an", ("&", 2)),
    ("or", ("|", 2)), ("eo", ("^", 2)), ("aS", ("=", 2)), ("pL", ("+=", 2)), ("mI", ("-=", 2)),
    ("mL", ("*=", 2)), ("dV", ("/=", 2)), ("rM", ("%=", 2)), ("aN", ("&=", 2)), ("oR", ("|=", 2)),
    ("eO", ("^=", 2)), ("ls", ("<<", 2)), ("rs", (">>", 2)), ("lS", ("<<=", 2)), ("rS", (">>=", 2)),
    ("eq", ("==", 2)), ("ne", ("!=", 2)), ("lt", ("<", 2)), ("gt", (">", 2)), ("le", ("<=", 2)),
    ("ge", (">=", 2)), ("ss", ("<=>", 2)), ("aa", ("&&", 2)), ("oo", ("||", 2)), ("cm", (",", 2)),
    ("pm", ("->*", 2)), ("pt", ("->", 0)), ("cl", ("()", 0)), ("ix", ("[]", 0)), ("qu", ("?", 0)),
];

/// Each with its operands and its pattern. An operand is an expression (`e`), a type (`t`), an
/// identifier (`i`), or a list up to an `E` of expressions (`E`) or template arguments (`A`).
#[rustfmt::skip]
const FORMS: [(&str, (&str, &str)); 32] = [
    ("cl", ("eE", "@(@)")), ("cp", ("eE", "(@)(@)")), ("ix", ("ee", "@[@]")),
    ("qu", ("eee", "(@ ? @ : @)")), ("dt", ("ee", "@.@")), ("pt", ("ee", "@->@")),
    ("ds", ("ee", "@.*@")), ("pp_", ("e", "++@")), ("mm_", ("e", "--@")),
    ("tl", ("tE", "@{@}")), ("il", ("E", "{@}")), ("di", ("ie", ".@ = @")),
    ("dx", ("ee", "[@] = @")), ("dX", ("eee", "[@ ... @] = @")),
    ("dc", ("te", "dynamic_cast<@>(@)")), ("sc", ("te", "static_cast<@>(@)")),
    ("cc", ("te", "const_cast<@>(@)")), ("rc", ("te", "reinterpret_cast<@>(@)")),
    ("ti", ("t", "typeid (@)")), ("te", ("e", "typeid (@)")), ("st", ("t", "sizeof (@)")),
    ("sz", ("e", "sizeof (@)")), ("at", ("t", "alignof (@)")), ("az", ("e", "alignof (@)")),
    ("nx", ("e", "noexcept (@)")), ("sZ", ("e", "sizeof...(@)")), ("sP", ("A", "sizeof...(@)")),
    ("sp", ("e", "@...")), ("sy", ("ee", "@...[@]")), ("tw", ("e", "throw @")),
    ("tr", ("", "throw")), ("u", ("iA", "@(@)")),
];

impl Parser<'_> {
    pub fn expression(&mut self) -> Option<Id> {
        self.nested(Self::any_expression)
    }

    fn any_expression(&mut self) -> Option<Id> {
        // The global scope.
        self.eat("gs");
        if let Some((operands, pattern)) = self.choose(&FORMS) {
            let parts = operands.bytes().map(|operand| match operand {
                b'e' => self.expression(),
                b't' => self.any_type(),
                b'i' => self.identifier(),
                b'E' => self.list("E", Self::expression),
                _ => self.list("E", Self::argument),
            });
            let parts = parts.collect::<Option<Vec<_>>>()?;
            return Some(self.format(pattern, &parts));
        }
        match self.rest.as_bytes() {
            [b'L', ..] => self.literal(),
            [b'T', ..] => self.parameter().and_then(|it| self.with_arguments(it, false)),
            [b'0'..=b'9', ..] | [b'o' | b'd', b'n', ..] | [b's', b'r', ..] => self.unresolved(),
            [b'f', b'p', ..] | [b'f', b'L', b'0'..=b'9', ..] => {
                self.take_while(|byte| b"fLprVK".contains(&byte) || byte.is_ascii_digit());
                (self.eat("_") || self.eat("T")).then(|| self.text("{parameter}"))
            }
            &[b'f', direction, ..] => {
                self.take(2)?;
                let sign =
                    self.choose(&OPERATORS).map(|it| it.0).or(self.eat("ds").then_some(".*"))?;
                let parts = [self.expression()?, self.text(sign)];
                if direction.is_ascii_uppercase() {
                    self.expression()?;
                }
                Some(self.format("(@ @ ...)", &parts))
            }
            [b'c', b'v', ..] => {
                self.take(2)?;
                let target = self.any_type()?;
                let value = if self.eat("_") {
                    self.list("E", Self::expression)?
                } else {
                    self.expression()?
                };
                Some(self.format("(@)(@)", &[target, value]))
            }
            [b'n', b'w' | b'a', ..] => {
                self.take(2)?;
                self.until("_", Self::expression)?;
                let created = self.any_type()?;
                if self.eat("pi") {
                    self.until("E", Self::expression)?;
                } else if !self.eat("E") {
                    self.expression()?;
                }
                Some(self.format("new @", &[created]))
            }
            [b'r', b'q' | b'Q', ..] => {
                if self.take(2)? == "rQ" {
                    self.until("_", Self::any_type)?;
                }
                self.until("E", Self::requirement)?;
                Some(self.text("requires {...}"))
            }
            // A part of an object, and a converted pointer to a member. Offsets follow.
            [b's', b'o', ..] | [b'm', b'c', ..] => {
                self.take(2)?;
                let (_, whole) = (self.any_type()?, self.expression()?);
                self.take_while(|byte| b"n_p".contains(&byte) || byte.is_ascii_digit());
                self.expect("E").map(|()| whole)
            }
            _ => {
                let (sign, operands) = self.choose(&OPERATORS)?;
                let (sign, first) = (self.text(sign), self.expression()?);
                if operands == 1 {
                    return Some(self.format("@@", &[sign, first]));
                }
                let second = self.expression()?;
                Some(self.format("(@)@(@)", &[first, sign, second]))
            }
        }
    }

    fn requirement(&mut self) -> Option<Id> {
        match self.take(1)? {
            "T" => self.any_type(),
            "Q" => self.expression(),
            "X" => {
                let expression = self.expression()?;
                self.eat("N");
                if self.eat("R") { self.name(false) } else { Some(expression) }
            }
            _ => None,
        }
    }

    fn literal(&mut self) -> Option<Id> {
        if let Some(word) = self.choose(&[("Lb0E", "false"), ("Lb1E", "true"), ("LDnE", "nullptr")])
        {
            return Some(self.text(word));
        } else if self.eat("L_Z") || self.eat("LZ") {
            let outer = self.arguments;
            let name = self.inner_symbol();
            self.arguments = outer;
            return name;
        }
        self.expect("L")?;
        let kind = if self.peek() == *b"Ul" { self.unnamed()? } else { self.any_type()? };
        let sign = if self.eat("n") { "-" } else { "" };
        let value = self.take_while(|byte| byte != b'E');
        self.expect("E")?;
        Some(if value.is_empty() { kind } else { self.text(format!("{sign}{value}")) })
    }

    /// A name that depends on a template parameter.
    fn unresolved(&mut self) -> Option<Id> {
        let mut parts = Vec::new();
        if self.eat("sr") {
            let is_long = !self.is_gcc && self.eat("N");
            let has_type = self.is_gcc || !self.peek()[0].is_ascii_digit();
            if has_type {
                parts.push(self.any_type()?);
            }
            if is_long || !has_type {
                parts.extend(self.until("E", Self::simple_name)?);
            }
        }
        parts.push(self.simple_name()?);
        parts.into_iter().reduce(|scope, name| self.add(Node::Scoped(scope, name)))
    }

    fn simple_name(&mut self) -> Option<Id> {
        let is_destructor = self.eat("dn");
        let name = match self.peek()[0] {
            b'0'..=b'9' => self.identifier()?,
            _ if is_destructor => self.any_type()?,
            _ => {
                self.eat("on");
                self.operator()?
            }
        };
        let name = self.with_arguments(name, false)?;
        Some(if is_destructor { self.format("~@", &[name]) } else { name })
    }
}
