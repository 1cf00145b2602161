name: Bug report
description: Something does not work as the docs say
body:
  - type: textarea
    id: what-happened
    attributes:
      label: What did you do, and what happened?
      description: Give the command, the agent host or CDP client with its version, and what you expected.
    validations:
      required: true
  - type: textarea
    id: report
    attributes:
      label: The output of `tabmux report`
      description: Run it right after the fault. It leaves out secrets, cookies and addresses, but read it over first.
      render: text
    validations:
      required: true
