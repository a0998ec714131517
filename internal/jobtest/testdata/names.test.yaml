tests:
  - name: the table loads first, its newest row counts, and no field is lost to a clash
    input:
      orders:
        - {id: 10, customer: 1, name: pen}
        - {id: 11, customer: 3, name: ink, right_name: x}
        - {id: 12, name: nib}
        - {id: 13, customer: 2.0, name: cap, right_name: y}
      customers: ["id,name,city", "1,Old,Rome", "2,Bo,Oslo", "1,Al,Lima", ",Nobody,Nowhere"]
    expect:
      whole_out:
        - {id: 10, customer: 1, name: pen, right_id: 1, right_name: Al, city: Lima}
        - {id: 11, customer: 3, name: ink, right_name: x}
        - {id: 12, name: nib}
        - {id: 13, customer: 2, name: cap, right_name: y, right_id: 2, right_right_name: Bo, city: Oslo}
      picked_out:
        - {id: 10, name: pen, right_id: 1, right_name: Al, city: Lima}
        - {id: 11, name: ink, right_name: x}
        - {id: 12, name: nib}
        - {id: 13, name: cap, right_id: 2, right_name: y, city: Oslo}
      closed_out:
        - {customer: 1, name: pen, c_name: Al}
        - {customer: 3, name: ink}
        - {name: nib}
        - {customer: 2, name: cap, c_name: Bo}
